// Ways of arranging data that users take from manuals. `form` picks one, to share a compile.
functions {
  vector job(vector shared, vector own, data array[] real value, data array[] int unused) {
    return [normal_lpdf(value | shared[1], shared[2])]';
  }
  vector each_lpdf_of(vector y, vector mu, real sigma) {
    vector[rows(y)] out;
    for (i in 1 : rows(y)) out[i] = normal_lpdf(y[i] | mu[i], sigma);
    return out;
  }
}
data {
  int form, n, m, G;
  vector[m] z;
  vector[n] x, y, w;
  array[n] int count, order;
  array[G] int length;
}
transformed data {
  int ones = 0, more = 0;
  array[n] int larger;
  array[n, 1] real packed;
  for (i in 1 : n) {
    packed[i, 1] = y[i];
    if (count[i] == 1) {
      ones += 1;
    } else {
      more += 1;
      larger[more] = count[i];
    }
  }
  array[7] int seen = order[1 : 7];
  array[n - 7] int unseen = order[8 : n];
}
parameters {
  real a, b;
  real<lower=0> sigma;
}
model {
  vector[n] mu = a + b * x;
  if (form == 1) {
    target += ones * bernoulli_logit_lpmf(1 | a) + more * bernoulli_logit_lpmf(0 | a);
    larger[ : more] ~ poisson(sigma);
  } else if (form == 2) {
    y[seen] ~ normal(mu[seen], sigma);
    target += -normal_lccdf(-3 | mu[seen], sigma);
  } else if (form == 3) {
    y[seen] ~ normal(mu[seen], sigma);
    target += normal_lccdf(3 | mu[unseen], sigma);
  } else if (form == 4) {
    target += sum(map_rect(job, [a, sigma]', rep_array(zeros_vector(0), n), packed, rep_array(0, n, 0)));
  } else if (form == 5) {
    int at = 1;
    for (g in 1 : G) {
      vector[length[g]] part = segment(y, at, length[g]);
      part ~ normal(a + b * g, sigma);
      at += length[g];
    }
  } else if (form == 6) {
    target += sum(w .* each_lpdf_of(y, mu, sigma));
  } else if (form == 7) {
    int i = n;
    while (i) {
      target += count[i] == 1 ? normal_lpdf(y[i] | mu[i], sigma) : normal_lccdf(y[i] | mu[i], sigma);
      i -= 1;
    }
  } else if (form == 8) {
    vector[n] filled = y;
    filled[{2, 5}] = [a, b]';
    filled ~ normal(mu, sigma);
  } else if (form == 9) {
    matrix[2, n] emitted;
    for (i in 1 : n) for (k in 1 : 2) emitted[k, i] = normal_lpdf(y[i] | k * a, sigma);
    target += hmm_marginal(emitted, rep_matrix(0.5, 2, 2), [0.5, 0.5]');
  } else if (form == 10) {
    y ~ normal(a, sigma);
    target += (n - G) * normal_lccdf(3 | a, sigma);
  } else if (form == 11) {
    y ~ normal(mu, sigma);
    z ~ normal(mu[order[1 : m]], sigma);
  } else if (form == 12) {
    vector[n] covariate = append_row(z, rep_vector(b, n - m));
    covariate ~ std_normal();
    y ~ normal(a * covariate, sigma);
  } else if (form == 13) {
    a ~ normal(y - b * x, sigma);
  }
}
