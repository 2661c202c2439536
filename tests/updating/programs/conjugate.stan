// Four independent conjugate pairs: unbounded, positive, in (0, 1), and a simplex.
data {
  int<lower=0> N;
  vector[N] y;
  array[N] int<lower=0> count;
  array[N] int<lower=0, upper=1> hit;
  array[N] int<lower=1, upper=3> kind;
  real<lower=0> strength;  // the prior's worth in rows
  real<lower=0> power;  // of the likelihood
  int<lower=0, upper=1> use_priors;
}
transformed data {
  vector[3] kinds = rep_vector(0, 3);
  for (n in 1 : N) {
    kinds[kind[n]] += 1;
  }
  real y_mean = N ? mean(y) : 0;  // A sufficient statistic, not a standardisation.
  real y_squares = dot_self(y - y_mean);
  int counts = sum(count);
  int hits = sum(hit);
}
parameters {
  real mu;
  real<lower=0> rate;
  real<lower=0, upper=1> p;
  simplex[3] share;
}
transformed parameters {
  real odds = p / (1 - p);
}
model {
  target += power * (-0.5 * (y_squares + N * square(y_mean - mu)) + counts * log(rate) - N * rate
                     + hits * log(p) + (N - hits) * log1m(p) + dot_product(kinds, log(share)));
  if (use_priors) {
    mu ~ normal(0, inv_sqrt(strength));
    rate ~ gamma(strength, strength);
    p ~ beta(strength / 2, strength / 2);
    share ~ dirichlet(rep_vector(strength / 3, 3));
  }
}
generated quantities {
  real y_next = normal_rng(mu, 1);
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = normal_lpdf(y[n] | mu, 1) + poisson_lpmf(count[n] | rate)
                 + bernoulli_lpmf(hit[n] | p) + log(share[kind[n]]);
  }
}
