// Varying intercepts as users write them, with no switch and no log_lik. `form` picks the way.
data {
  int form, N, J;
  array[N] int<lower=1, upper=J> g;
  vector[N] x, y;
}
transformed data {
  vector[N] scaled = x / max(x);
}
parameters {
  real mu, b;
  real<lower=0> tau;
  vector[J] z;
}
model {
  vector[J] a = form == 1 ? mu + tau * z : z;
  mu ~ normal(0, 1);
  b ~ normal(0, 1);
  tau ~ lognormal(0, 0.3);
  if (form == 1) {
    target += -0.5 * dot_self(z);
  } else if (form == 2) {
    target += -0.5 * dot_self(z - mu) / square(tau) - J * log(tau);
  } else {
    for (j in 1 : J) [z[j]]' ~ multi_normal([mu]', [[square(tau)]]);
  }
  if (form == 4) {
    y ~ normal(a[g] + b * scaled, 1);
  } else if (form == 5) {
    y ~ normal(a[g] + b * (x - mean(x)), 1);
  } else if (form == 6) {
    real total = 0;
    for (i in 1 : N) total += x[i];
    y ~ normal(a[g] + b * (x - total / N), 1);
  } else if (form == 7) {
    y ~ normal(a[g] + b * (x - x[1]), 1);
  } else {
    y ~ normal(a[g] + b * x, 1);
  }
}
