// Outcomes with two axes. `form` picks a likelihood, so that they share a compile.
data {
  int form, n, p;
  matrix[n, p] y;
  array[n, p] int<lower=1, upper=3> answer;
}
transformed data {
  array[n] vector[p] rows_of;
  for (i in 1 : n) rows_of[i] = y[i]';
}
parameters {
  vector[p] mu;
  ordered[2] cuts;
}
model {
  if (form == 1) {
    for (j in 1 : p) y[ : , j] ~ normal(mu[j], 1);
  } else if (form == 2) {
    to_vector(y) ~ normal(to_vector(rep_matrix(mu', n)), 1);
  } else if (form == 3) {
    rows_of ~ multi_normal(mu, identity_matrix(p));
  } else if (form == 4) {
    for (j in 1 : p) col(y, j) ~ multi_normal(rep_vector(mu[j], n), identity_matrix(n));
  } else if (form == 5) {
    for (j in 1 : p) answer[ : , j] ~ ordered_logistic_glm(y, mu, cuts);
  } else if (form == 6) {
    answer[ : , 1] ~ categorical_logit_glm(y, append_row(0, cuts), mu * [0, 1, 2]);
  }
}
