// Every kind of constraint. Each free value is the mean of one column of y, so answers are known.
functions {
  vector pointwise(matrix y, vector mu, real sd) {
    return -0.5 * rows_dot_self(y - rep_matrix(mu', rows(y))) / square(sd);
  }
}
data {
  int n, spheres;
  real floor_at, sd;
  matrix[n, 24 + 3 * spheres] y;
}
transformed data {
  real shift = normal_rng(0, 0.01);
  print("this must not reach the pipe");
}
parameters {
  real<lower=floor_at> low;
  real<lower=low, upper=low + 2> between;
  simplex[3] share;
  ordered[3] cuts;
  sum_to_zero_vector[3] effect;
  cholesky_factor_corr[3] L;
  matrix[2, 2] M;
  tuple(real<lower=0>, simplex[2]) pair;
  vector[1] single;
  vector[0] nothing;
  cov_matrix[2] Sigma;
  array[2] simplex[2] rows_of;
  array[spheres] unit_vector[3] direction;
}
transformed parameters {
  real gap = between - low;
  vector[24 + 3 * spheres] mu;
  mu[1 : 24] = [low + shift, between, share[1], share[2], cuts[1], cuts[2], cuts[3], effect[1],
                effect[2], L[2, 1], L[3, 1], L[3, 2], M[1, 1], M[2, 1], M[1, 2], M[2, 2], pair.1,
                pair.2[1], single[1], Sigma[1, 1], Sigma[2, 1], Sigma[2, 2], rows_of[1, 1],
                rows_of[2, 1]]';
  for (s in 1 : spheres) {
    mu[22 + 3 * s : 24 + 3 * s] = direction[s];
  }
}
model {
  target += pointwise(y, mu, sd);
}
generated quantities {
  real noise = normal_rng(0, 1);
  vector[n] log_lik = pointwise(y, mu, sd);
  matrix[3, 3] Omega = multiply_lower_tri_self_transpose(L);
}
