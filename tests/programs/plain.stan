// A regression as users write it: no switch. `rates` hides a factor where no scalar shows it.
functions {
  #include parts/glm.stan
}
data {
  int n, k, family;
  matrix[n, k] X;
  vector[n] y, w;
  vector[k] prior_mean, prior_sd;
  real rate;
  vector[2] rates;
  int forget_weights, flat;
}
parameters {
  vector[k] beta;
  array[family == 1] real<lower=0> sigma;
}
model {
  target += rate * prod(rates) * dot_product(w, pointwise(family, y, X * beta, sigma));
  if (!flat) {
    beta ~ normal(prior_mean, prior_sd);
    sigma ~ cauchy(0, 10);
  }
}
generated quantities {
  vector[n] log_lik = (forget_weights ? ones_vector(n) : w) .* pointwise(family, y, X * beta, sigma);
}
