// A regression with the use_priors switch, and generated quantities of every kind.
functions {
  #include parts/glm.stan
}
data {
  int n, k, family;
  matrix[n, k] X;
  vector[n] y, w;
  vector[k] prior_mean, prior_sd;
  real magnitude_adj;
  int use_priors, forget_weights, extras;
  real cutoff;  // an undeclared lower bound on beta[1]
}
parameters {
  vector[k] beta;
  array[family == 1] real<lower=0> sigma;
}
transformed parameters {
  real total = sum(beta);
}
model {
  if (beta[1] < cutoff) {
    reject("beta[1] is below the cutoff");
  }
  target += magnitude_adj * dot_product(w, pointwise(family, y, X * beta, sigma));
  if (use_priors) {
    beta ~ normal(prior_mean, prior_sd);
    sigma ~ cauchy(0, 10);
  }
}
generated quantities {
  array[extras] real y_new;
  array[extras] int count_new;
  array[extras] real odds;
  for (e in 1 : extras) {
    y_new[e] = normal_rng(beta[1], 1);
    count_new[e] = poisson_rng(3 + square(beta[1]));
    odds[e] = exp(beta[k]);
  }
  vector[n] log_lik = (forget_weights ? ones_vector(n) : w) .* pointwise(family, y, X * beta, sigma);
}
