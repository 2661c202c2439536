// Two components in no order, and functions of them that do not depend on the order.
data {
  int n;
  vector[n] y;
}
parameters {
  vector[2] mu;
  real<lower=0, upper=1> w;
}
model {
  mu ~ normal(0, 10);
  for (i in 1 : n) {
    target += log_mix(w, normal_lpdf(y[i] | mu[1], 1), normal_lpdf(y[i] | mu[2], 1));
  }
}
generated quantities {
  real low = min(mu);
  real high = max(mu);
}
