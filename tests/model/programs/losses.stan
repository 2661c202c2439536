// Likelihoods written by hand, with no density. `form` picks one, so that they share a compile.
functions {
  vector check_loss(vector r) {
    vector[rows(r)] loss;
    for (i in 1 : rows(r)) loss[i] = r[i] > 0 ? 0.25 * r[i] : -0.75 * r[i];
    return reverse(loss);
  }
}
data {
  int form, n, G;
  vector[n] x, y, w;
  array[G] int start, length;
}
transformed data {
  real total = sum(y);
}
parameters {
  real a, b;
  real<lower=0> sigma;
}
model {
  vector[n] mu = a + b * x;
  target += -0.5 * (square(a) + square(b)) / 100 - sigma;
  if (form == 1) {
    target += -0.5 * dot_self(y - mu) / square(sigma) - n * log(sigma);
  } else if (form == 2) {
    target += -0.5 * squared_distance(y, mu) / square(sigma);
    target += -rows(y) * log(sigma);
  } else if (form == 3) {
    target += dot_product(y, mu) - sum(exp(mu));
  } else if (form == 4) {
    for (t in 2 : n) {
      real eta = a + b * y[t - 1];
      target += y[t] * eta - log1p_exp(eta);
    }
  } else if (form == 5) {
    target += -sum(check_loss(y - mu));
  } else if (form == 6) {
    for (i in 1 : n) {
      real r = abs(y[i] - mu[i]);
      if (r > sigma) target += -w[i] * (r - sigma);
    }
  } else if (form == 7) {
    for (g in 1 : G) {
      vector[length[g]] eta = segment(mu, start[g], length[g]);
      target += dot_product(segment(y, start[g], length[g]), eta) - log_sum_exp(eta);
    }
  } else if (form == 8) {
    target += sum(y) * a - n * exp(a);
  } else if (form == 9) {
    target += total * a - n * exp(a);
  } else if (form == 10) {
    target += y' * mu;
    target += -sum(exp(mu));
  }
}
