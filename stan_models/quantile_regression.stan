// Quantile regression by the asymmetric Laplace working likelihood. Its posterior spread is not
// valid by itself. The loss has kinks, so adjust it with estimator="ij".
functions {
  vector asymmetric_laplace(vector residual, real sigma, real tau) {
    return log(tau * (1 - tau) / sigma) - (0.5 * abs(residual) + (tau - 0.5) * residual) / sigma;
  }
}
data {
  int<lower=1> n;
  int<lower=1> k;
  matrix[n, k] X;  // with a column of ones for the intercept
  vector[n] y;
  real<lower=0, upper=1> tau;  // the quantile
  real<lower=0> prior_scale;  // of beta and sigma
  int<lower=0, upper=1> use_priors;
}
parameters {
  vector[k] beta;
  real<lower=0> sigma;
}
model {
  target += asymmetric_laplace(y - X * beta, sigma, tau);
  if (use_priors) {
    beta ~ normal(0, prior_scale);
    sigma ~ normal(0, prior_scale);
  }
}
generated quantities {
  vector[n] log_lik = asymmetric_laplace(y - X * beta, sigma, tau);
}
