// Logistic regression with an intercept for each group. The global parameters are mu, tau and
// beta; z is local.
data {
  int<lower=0> N;  // rows
  int<lower=0> K;  // predictors
  int<lower=0> J;  // groups
  matrix[N, K] X;
  array[N] int<lower=1, upper=J> group;
  array[N] int<lower=0, upper=1> y;
  real<lower=0> prior_scale;
  int<lower=0, upper=1> use_priors;
}
parameters {
  real mu;  // mean of the intercepts
  real<lower=0> tau;  // their standard deviation
  vector[K] beta;
  vector[J] z;
}
transformed parameters {
  vector[J] alpha = mu + tau * z;
}
model {
  y ~ bernoulli_logit_glm(X, alpha[group], beta);
  z ~ std_normal();
  if (use_priors) {
    mu ~ normal(0, prior_scale);
    tau ~ normal(0, prior_scale);
    beta ~ normal(0, prior_scale);
  }
}
generated quantities {
  real icc = square(tau) / (square(tau) + square(pi()) / 3);  // on the latent scale
  vector[N] log_lik = log_inv_logit((2 * to_vector(y) - 1) .* (alpha[group] + X * beta));
}
