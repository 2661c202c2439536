// The ways in which users write densities. `form` picks one, so that they share a compile.
functions {
  real slice_lpdf(array[] real part, int start, int end, vector mu, real sigma) {
    return normal_lupdf(part | mu[start : end], sigma);
  }
  real by_row_lpdf(vector y, vector mu, real sigma) {
    real total = 0;
    for (i in 1 : rows(y)) {
      total = total - 0.5 * square((y[i] - mu[i]) / sigma) - log(sigma);
    }
    return total - 0.5 * rows(y) * log(2 * pi());
  }
  void observe_lp(vector values, vector mu, real sigma) {
    values ~ normal(mu, sigma);
  }
  real row_term(vector y, int i, real mu, real sigma) {
    return normal_lpdf(y[i] | mu, sigma);
  }
}
data {
  int form, n, m, G;
  vector[n] x, y, w;
  vector[m] z;
  array[n] int count, order, hit;
  array[G] int start, length;
  real limit;
}
transformed data {
  vector[n] sorted = y[order];
  vector[n] standard = (y - mean(y)) / sd(y);
}
parameters {
  real a, b;
  real<lower=0> sigma;
}
transformed parameters {
  real lprior = normal_lpdf(a | mean(y), 10 * sd(y));
  lprior += normal_lpdf(sigma | 0, 2) - normal_lccdf(0 | 0, 2);
}
model {
  vector[n] mu = a + b * x;
  target += lprior;
  if (form == 1) {
    y ~ normal(mu, sigma);
  } else if (form == 2) {
    for (i in reverse(order)) target += w[i] * normal_lpdf(y[i] | mu[i], sigma);
  } else if (form == 3) {
    sorted ~ normal(mu[order], sigma);
  } else if (form == 4) {
    target += normal_lpdf(y | mu, sigma) / 4 + normal_lpdf(b | 0, 1) - 0.5 * square(a);
  } else if (form == 5) {
    target += reduce_sum(slice_lupdf, to_array_1d(y), 1, mu, sigma);
  } else if (form == 6) {
    y ~ by_row(mu, sigma);
  } else if (form == 7) {
    observe_lp(tail(y, n - 3), tail(mu, n - 3), sigma);
    observe_lp(head(y, 3), head(mu, 3), 2 * sigma);
  } else if (form == 8) {
    real total = normal_lpdf(b | 0, 1);
    for (i in 1 : n) total += row_term(y, i, mu[i], sigma);
    total *= 0.5;
    target += total;
  } else if (form == 9) {
    vector[n] each;
    for (i in 1 : n) each[i] = normal_lpdf(y[i] | mu[i], sigma);
    target += dot_product(w, each);
  } else if (form == 10) {
    y ~ normal(mu, sigma) T[-limit, ];
    count ~ poisson(sigma) T[1, 30];
  } else if (form == 11) {
    for (i in 1 : n) {
      target += log_mix(0.3, normal_lpdf(y[i] | mu[i], sigma), normal_lpdf(y[i] | 0, 3));
    }
  } else if (form == 12) {
    hit ~ bernoulli_logit_glm(to_matrix(x), a, [b]');
    z ~ normal(a, sigma);
  } else if (form == 13) {
    for (i in 1 : n) {
      if (count[i] == 1) {
        1 ~ bernoulli_logit(a);
      } else {
        target += bernoulli_logit_lpmf(0 | a) + poisson_lpmf(count[i] | sigma);
      }
    }
  } else if (form == 14) {
    for (g in 1 : G) {
      segment(y, start[g], length[g]) ~ multi_normal(segment(mu, start[g], length[g]),
          add_diag(rep_matrix(1, length[g], length[g]), square(sigma)));
    }
  } else if (form == 15) {
    y[2 : n] - b * y[ : n - 1] ~ normal(a, sigma);
  } else if (form == 16) {
    standard ~ normal(mu, sigma);
  } else if (form == 17) {
    for (i in 1 : n) {
      if (y[i] < mu[i]) y[i] ~ normal(mu[i], sigma); else y[i] ~ normal(mu[i], 2 * sigma);
    }
  } else if (form == 18) {
    y ~ normal(mu, sigma);
    target += m * normal_lccdf(limit | a, sigma);
  } else if (form == 19) {
    y ~ normal(mu, sigma);
    target += -normal_lccdf(-limit | mu, sigma);
  } else if (form == 20) {
    for (value in y) value ~ normal(a, sigma);
  } else if (form == 21) {
    y ~ multi_normal(mu, add_diag(rep_matrix(1, n, n), sigma));
  } else if (form == 22) {
    for (i in 2 : n) for (j in 1 : i - 1) y[i] - y[j] ~ normal(mu[i] - mu[j], sigma);
  } else if (form == 23) {
    for (g in 1 : G) for (i in start[g] + 1 : start[g] + length[g] - 1) for (j in start[g] : i - 1) {
      y[i] - y[j] ~ normal(mu[i] - mu[j], sigma);
    }
  }
}
