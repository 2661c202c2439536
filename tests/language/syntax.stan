// The corners of the language. Stanc checks this file and its rewrite; it is never run.
functions {
  real external(real x);
  real twice(real x);
  real twice(real x) { return 2 * x; }
  vector twice(vector x) { return 2 * x; }
  int factorial(int n) { if (n < 2) return 1; else return n * factorial(n - 1); }
  tuple(real, array[] int) pair(data real x, array[,] vector unused) { return (x, {1, 2}); }
  vector decay(real t, vector state, real rate) { return -rate * state; }
  vector job(vector shared, vector own, data array[] real x, data array[] int k) {
    return [normal_lpdf(x | shared[1] + own[1], 1)]';
  }
  real positive_jacobian(real x) { jacobian += x; return exp(x); }
  vector shrunk_lp(vector raw, real scale) { raw ~ std_normal(); return scale * raw; }
  real own_lpmf(int k, real rate) { return poisson_lupmf(k | rate); }
  real own_lcdf(int k, real rate) { return poisson_lcdf(k | rate); }
  real own_lccdf(int k, real rate) { return poisson_lccdf(k | rate); }
  void say(real x) { print("x = ", x, " // not a comment"); return; }
}
data {
  int<lower=1> N, T;
  array[N] real<lower=-1, upper=1 + N> y;
  row_vector[N] across;
  array[N, 2] real packed;
  array[N, 0] int none;
  array[N] int k;
  tuple(vector[N], int) both;
  array[2] tuple(real, complex) odd;
  complex_vector[2] waves;
}
transformed data {
  complex z = 1 + 2.5e-1i, w;
  real first, second = 1_000.;
  array[2] int ints;
  (first, ints) = pair(second, {{[1]'}});
  real noise = normal_rng(y[1], 1);
  vector[N] picked;
  for (i in 1 : N) picked[i] = y[discrete_range_rng(1, N)];
}
parameters {
  real<offset=1, multiplier=2> rate;
  real<upper=(N > 2 ? 1 : 2), lower=0> p;
  vector<lower=-p, upper=p>[N] ordered_effects;
  array[N] vector[1] own;
  cholesky_factor_cov[3, 2] L;
  sum_to_zero_matrix[2, 3] Z;
  row_stochastic_matrix[2, 3] P;
  tuple(simplex[2], real<lower=0>) mixed;
}
transformed parameters {
  real scale = positive_jacobian(rate);
  vector[N] effects = shrunk_lp(ordered_effects, scale);
}
model {
  int i = 0;
  while (1) {
    i += 1;
    if (i > N) break; else if (i == 2) continue;
    k[i] ~ own(scale) T[1, ];
    ;
  }
  profile("solver") {
    y[1] ~ normal(ode_rk45(decay, [1]', 0, {1.0}, rate)[1][1], twice(p));
  }
  {rate, p} ~ std_normal();
  [rate, p] ~ std_normal();
  across[] ~ normal(twice(effects), 1) T[ , 3];
  both.1 ~ normal(rate, mixed.2);
  1 ~ bernoulli(mixed.1[1]);
  append_row(picked, to_vector(y[{1, 2}])) ~ normal(0, p);
  target += map_rect(job, [rate]', own, packed, none);
  target += -own;
  target += get_real(odd[1].2 * waves[1]) * external(rate) / factorial(3);
  target += N > 1 && y[N - 1] > 0 ? rate : -rate;
  if (p < 0) fatal_error("no"); else if (p > 2) reject("no"); else say(target());
}
generated quantities {
  matrix[N, N] outer = effects * effects';
  outer[ : , 1] .*= effects;
}
