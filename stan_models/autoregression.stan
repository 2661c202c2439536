// A normal autoregression of order P around a mean, for leave-future-out cross-validation.
// Entry t of `log_lik` is log p(y[t] | earlier values); values before the first count as the mean.
functions {
  vector forecasts(vector y, real mu, vector phi) {
    int N = rows(y);
    int P = rows(phi);
    vector[N] expected = rep_vector(mu, N);
    for (lag in 1 : min(P, N - 1)) {
      expected[lag + 1 : N] += phi[lag] * (y[1 : N - lag] - mu);
    }
    return expected;
  }
}
data {
  int<lower=1> N;
  int<lower=0> P;
  vector[N] y;
  real prior_location;  // of the mean
  real<lower=0> prior_scale;  // of the mean and of sigma
  int<lower=0, upper=1> use_priors;
}
parameters {
  real mu;
  vector[P] phi;
  real<lower=0> sigma;
}
model {
  y ~ normal(forecasts(y, mu, phi), sigma);
  if (use_priors) {
    mu ~ student_t(3, prior_location, prior_scale);
    phi ~ normal(0, 0.5);
    sigma ~ student_t(3, 0, prior_scale);
  }
}
generated quantities {
  vector[N] log_lik = -0.5 * square((y - forecasts(y, mu, phi)) / sigma) - log(sigma * sqrt(2 * pi()));
}
