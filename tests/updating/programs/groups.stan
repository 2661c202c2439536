// A hierarchical model whose data choose the constraints, and so whose Jacobian is whose.
data {
  int<lower=0> J;
  vector[J] y;
  array[J] int<lower=0> count;
  int<lower=0, upper=1> scaled;  // Is `a` declared with multiplier tau?
  real tau_max;
  int<lower=0, upper=1> C;  // Are the counts modelled?
  int<lower=0, upper=1> use_priors;
}
parameters {
  real mu;
  real<lower=0, upper=tau_max> tau;
  vector<offset=mu, multiplier=(scaled ? tau : 1.0)>[J] a;
  array[C] real<lower=0, upper=1> p;
  vector<lower=0>[C * J] rate;
}
model {
  a ~ normal(mu, tau);
  y ~ normal(a, 0.5);
  if (C) {
    rate ~ gamma(3, p[1] / (1 - p[1]));
    count ~ poisson(rate);
  }
  if (use_priors) {
    mu ~ normal(0, 1);
    tau ~ lognormal(0, 0.5);
    p ~ beta(4, 4);
  }
}
