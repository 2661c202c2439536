// GARCH(1, 1) (Bollerslev 1986), with flat priors on the region where it is stationary.
data {
  int<lower=1> N;
  vector[N] y;
  real<lower=0> first_sd;
}
parameters {
  real mu;
  real<lower=0> omega;
  real<lower=0, upper=1> alpha;
  real<lower=0, upper=1 - alpha> beta;
}
model {
  vector[N] variances;
  variances[1] = square(first_sd);
  for (t in 2 : N) {
    variances[t] = omega + alpha * square(y[t - 1] - mu) + beta * variances[t - 1];
  }
  y ~ normal(mu, sqrt(variances));
}
