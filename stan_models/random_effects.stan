// Group means with normal random effects, where one group may lie far from the rest.
//   Module one, trusted:     each group's sum of squares, which tells of its sd phi[i] alone
//   Module two, distrusted:  ybar[i] ~ normal(mu, sqrt(tau^2 + phi[i]^2 / size[i]))
//
// The random effects are integrated out of module two. In the full posterior an outlying group
// inflates its own phi. With `robust`, Tukey's biweight replaces the squared residual, so that the
// group loses its hold on mu and tau as well.
functions {
  // About r^2 / 2 for a small r, and constant beyond kappa.
  real biweight(real r, real kappa) {
    return square(kappa) / 6 * (1 - (abs(r) < kappa ? (1 - square(r / kappa)) ^ 3 : 0));
  }
  vector negative_loss(vector ybar, real mu, vector spread, int robust, real kappa) {
    vector[rows(ybar)] r = (ybar - mu) ./ spread;
    vector[rows(ybar)] loss;
    for (i in 1 : rows(ybar)) {
      loss[i] = robust ? biweight(r[i], kappa) : square(r[i]) / 2;
    }
    return -log(spread) - loss;
  }
}
data {
  int<lower=1> n;  // groups
  vector<lower=2>[n] size;
  vector[n] ybar;  // group means
  vector<lower=0>[n] squares;  // sums of squares about them
  real<lower=0> prior_scale;  // of mu and tau
  int<lower=0, upper=1> robust;
  real<lower=0> kappa;  // 5 is usual
  real<lower=0> nu2;  // module two's rate
}
parameters {
  vector<lower=0>[n] phi;
  real mu;
  real<lower=0> tau;
}
model {
  target += -log(phi);  // a flat prior on log(phi)
  squares ~ gamma((size - 1) / 2, inv(2 * square(phi)));
  mu ~ normal(0, prior_scale);
  tau ~ normal(0, prior_scale);
  target += nu2 * negative_loss(ybar, mu, sqrt(square(tau) + square(phi) ./ size), robust, kappa);
}
generated quantities {
  vector[n] log_lik = negative_loss(ybar, mu, sqrt(square(tau) + square(phi) ./ size), robust, kappa);
}
