// Poisson or normal regression that takes its rows to be independent and its variance as right.
data {
  int<lower=1> n, k;
  matrix[n, k] X;
  vector[n] y;
  int<lower=0, upper=1> counts;
}
transformed data {
  array[n] int whole = to_int(to_array_1d(counts * y));
}
parameters {
  vector[k] beta;
  array[1 - counts] real<lower=0> sigma;
}
model {
  beta ~ normal(0, 10);
  sigma ~ normal(0, 10);
  if (counts) {
    whole ~ poisson_log_glm(X, 0, beta);
  } else {
    y ~ normal_id_glm(X, 0, beta, sigma[1]);
  }
}
generated quantities {
  vector[n] log_lik = counts ? y .* (X * beta) - exp(X * beta)
                      : -0.5 * square((y - X * beta) / sigma[1]) - log(sigma[1]);
}
