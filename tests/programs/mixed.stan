// Mixed models in the forms that people write. A part of size zero is switched off.
// `form`: 1 centred, 2 non-centred, 3 by multiplier, 4 by hand, 5 and 6 with correlated slopes,
// centred and not, 7 with a fixed prior, 8 summing to zero, 9 a slope alone for the rows with
// an `arm`, 10 a factor whose loading is the first coefficient.
// `second_form`: 1 centred, 2 non-centred, 3 as the mean of the first effects.
data {
  int N, K, J, I, B, missing, form, second_form, counts;
  matrix[N, K] X;
  matrix[N, B] basis;
  vector[N] y, w, slope;
  array[N] int count, group, second, arm;
  array[J] int parent;
  array[missing] int gaps;
  real floor_of_a, fixed_sd, weight_of_z;
}
parameters {
  vector[K] beta;
  real<lower=0> sigma, tau;
  vector[form == 1 ? J : 0] a;
  vector[form == 2 ? J : 0] z;
  vector<multiplier=tau>[form == 3 ? J : 0] m;
  vector[form == 4 ? J : 0] h;
  array[form == 5 ? J : 0] vector[2] pair;
  matrix[2, form == 6 ? J : 0] pair_z;
  vector[form == 7 ? J : 0] fixed;
  sum_to_zero_vector[form == 8 ? J : 1] tied;
  vector[form > 8 ? J : 0] lone;
  vector<lower=0>[form == 5 || form == 6] tau_slope;
  cholesky_factor_corr[1 + (form == 5 || form == 6)] L;
  vector[second_form % 2 ? I : 0] c;
  vector[second_form == 2 ? I : 0] c_z;
  vector<lower=0>[second_form > 0] tau_c;
  vector[B] wiggle;
  vector<lower=0>[B > 0] tau_wiggle;
  vector[missing] y_missing;
}
model {
  vector[N] eta = X * beta;
  vector[N] filled = y;
  filled[gaps] = y_missing;
  if (form == 1) {
    eta += a[group];
    a ~ normal(second_form == 3 ? c[parent] : zeros_vector(J), tau);
    if (min(a) < floor_of_a) reject("below the floor");
  } else if (form == 2) {
    eta += tau * z[group];
    target += weight_of_z * std_normal_lpdf(z);
  } else if (form == 3) {
    eta += m[group];
    m ~ normal(0, tau);
  } else if (form == 4) {
    eta += h[group];
    target += -0.5 * dot_self(h) / square(tau) - J * log(tau);
  } else if (form == 5) {
    eta += to_vector(pair[group, 1]) + to_vector(pair[group, 2]) .* slope;
    pair ~ multi_normal_cholesky([0, 0], diag_pre_multiply([tau, tau_slope[1]], L));
  } else if (form == 6) {
    matrix[J, 2] r = (diag_pre_multiply([tau, tau_slope[1]], L) * pair_z)';
    eta += r[group, 1] + r[group, 2] .* slope;
    to_vector(pair_z) ~ std_normal();
  } else if (form == 7) {
    eta += fixed[group];
    fixed ~ normal(0, fixed_sd);
  } else if (form == 8) {
    eta += tied[group];
    tied ~ normal(0, tau);
  } else if (form == 9) {
    for (n in 1 : N) {
      if (arm[n]) eta[n] += tau * lone[arm[n]] * slope[n];
    }
  } else if (form == 10) {
    eta += beta[1] * lone[arm];
  }
  lone ~ std_normal();
  if (second_form % 2) c ~ normal(0, tau_c[1]);
  if (second_form == 1) eta += c[second];
  if (second_form == 2) eta += tau_c[1] * c_z[second];
  c_z ~ std_normal();
  if (B) eta += basis * (tau_wiggle[1] * wiggle);
  wiggle ~ std_normal();
  for (n in 1 : N) {
    if (counts) {
      target += w[n] * poisson_log_lpmf(count[n] | eta[n]);
    } else {
      target += w[n] * normal_lpdf(filled[n] | eta[n], sigma);
    }
  }
  beta ~ normal(0, 10);
  [sigma, tau] ~ normal(0, 5);
  append_row(tau_slope, append_row(tau_c, tau_wiggle)) ~ normal(0, 5);
  L ~ lkj_corr_cholesky(2);
}
generated quantities {
  real icc = square(tau) / (square(tau) + square(sigma));
  real spread_of_z = form == 2 ? sd(tau * z) : 0;
}
