// A normal or Poisson regression with random intercepts for groups, and perhaps for crossed items.
data {
  int N, K, J, I, counts;
  matrix[N, K] X;
  array[N] int group;
  array[I > 0 ? N : 0] int item;
  vector[counts ? 0 : N] y;
  array[counts ? N : 0] int count;
}
parameters {
  vector[K] beta;
  vector<lower=0>[!counts] sigma;
  real<lower=0> tau;
  vector<lower=0>[I > 0] tau_item;
  vector[J] z;
  vector[I] z_item;
}
model {
  vector[N] effect = tau * z[group];
  if (I) effect += tau_item[1] * z_item[item];
  if (counts) {
    count ~ poisson_log_glm(X, effect, beta);
  } else {
    y ~ normal_id_glm(X, effect, beta, sigma[1]);
  }
  z ~ std_normal();
  z_item ~ std_normal();
  beta ~ normal(0, 10);
  sigma ~ normal(0, 5);
  tau ~ normal(0, 5);
  tau_item ~ normal(0, 5);
}
