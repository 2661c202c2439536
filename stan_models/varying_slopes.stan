// A linear mixed model, y ~ x + (x | group), with the variable names that brms would give it.
// The group-level effects are non-centred, and Intercept is that at the mean of x.
data {
  int<lower=1> N;  // rows
  int<lower=1> N_1;  // groups
  vector[N] Y;
  vector[N] x;
  array[N] int<lower=1, upper=N_1> J_1;  // each row's group
}
parameters {
  vector[1] b;
  real Intercept;
  real<lower=0> sigma;
  vector<lower=0>[2] sd_1;  // of the intercepts and of the slopes
  matrix[2, N_1] z_1;
  cholesky_factor_corr[2] L_1;
}
model {
  matrix[2, N_1] r = diag_pre_multiply(sd_1, L_1) * z_1;
  Y ~ normal(Intercept + b[1] * (x - mean(x)) + r[1, J_1]' + r[2, J_1]' .* x, sigma);
  to_vector(z_1) ~ std_normal();
  Intercept ~ student_t(3, mean(Y), 2.5 * sd(Y));
  append_row(sd_1, sigma) ~ student_t(3, 0, 2.5 * sd(Y));
}
generated quantities {
  real b_Intercept = Intercept - b[1] * mean(x);
  vector<lower=-1, upper=1>[1] cor_1 = [L_1[2, 1]]';
}
