// As brms writes it: no switch for the priors, and perhaps a centred predictor.
data {
  int<lower=1> N;
  vector[N] x;
  vector[N] y;
  int<lower=0, upper=1> centre;
  real lowest;  // bound of the slope
}
transformed data {
  vector[N] xc = x - centre * mean(x);
}
parameters {
  real a;
  real<lower=lowest> b;
}
transformed parameters {
  real lprior = normal_lpdf(a | 0, 0.5) + normal_lpdf(b | 0, 0.5);
}
model {
  y ~ normal(a + b * xc, 1);
  target += lprior;
}
generated quantities {
  vector[N] log_lik = -0.5 * square(y - a - b * xc) - 0.5 * log(2 * pi());
}
