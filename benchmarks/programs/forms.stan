// One regression in the forms that users write, each with the `log_lik` that they would add to it.
data {
  int n, k, form;
  matrix[n, k] X;
  vector[n] y;
  array[n] int hit;
}
parameters {
  vector[k] beta;
  real<lower=0> sigma;
}
model {
  beta ~ normal(0, 5);
  sigma ~ exponential(1);
  if (form == 1) {
    y ~ normal(X * beta, sigma);
  } else if (form == 2) {
    hit ~ bernoulli_logit_glm(X, 0, beta);
  } else if (form == 3) {
    vector[n] mu = X * beta;
    for (i in 1 : n) {
      target += normal_lpdf(y[i] | mu[i], sigma);
    }
  } else {
    vector[n] mu = X * beta;
    real total = 0;
    for (i in 1 : n) {
      total += log_mix(0.9, normal_lpdf(y[i] | mu[i], sigma), normal_lpdf(y[i] | mu[i], 5));
    }
    target += total;
  }
}
generated quantities {
  vector[n] log_lik;
  {
    vector[n] mu = X * beta;
    for (i in 1 : n) {
      if (form == 2) {
        log_lik[i] = bernoulli_logit_lpmf(hit[i] | mu[i]);
      } else if (form == 4) {
        log_lik[i] = log_mix(0.9, normal_lpdf(y[i] | mu[i], sigma), normal_lpdf(y[i] | mu[i], 5));
      } else {
        log_lik[i] = normal_lpdf(y[i] | mu[i], sigma);
      }
    }
  }
}
