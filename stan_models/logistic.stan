// Logistic regression, for the examples of updating and of shards.
data {
  int<lower=0> N;  // rows
  int<lower=0> K;  // predictors
  matrix[N, K] X;
  array[N] int<lower=0, upper=1> y;
  real<lower=0> prior_scale;
  int<lower=0, upper=1> use_priors;
}
parameters {
  real alpha;
  vector[K] beta;
}
model {
  y ~ bernoulli_logit_glm(X, alpha, beta);
  if (use_priors) {
    alpha ~ normal(0, prior_scale);
    beta ~ normal(0, prior_scale);
  }
}
generated quantities {
  vector[N] log_lik = log_inv_logit((2 * to_vector(y) - 1) .* (alpha + X * beta));
}
