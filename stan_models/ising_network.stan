// Ising network with a coupling for each pair of items, fitted by Besag's pseudo-likelihood:
//   logit P(x[i, j] = 1 | the rest of x[i]) = alpha[j] + sum over k != j of beta[jk] * x[i, k]
functions {
  // The symmetric matrix of couplings, from the pairs (1,2), (1,3), ..., (p-1,p).
  matrix network(vector beta, int p) {
    matrix[p, p] couplings = rep_matrix(0, p, p);
    int pair = 0;
    for (j in 1 : p - 1) {
      for (k in j + 1 : p) {
        pair += 1;
        couplings[j, k] = beta[pair];
        couplings[k, j] = beta[pair];
      }
    }
    return couplings;
  }
}
data {
  int<lower=1> n;  // people
  int<lower=2> p;  // items
  array[n, p] int<lower=0, upper=1> x;
  real<lower=0> magnitude_adj;  // 1 for the plain pseudo-likelihood
  int<lower=0, upper=1> use_priors;
}
transformed data {
  matrix[n, p] X = to_matrix(x);
  matrix[n, p] signs = 2 * X - 1;
  array[p, n] int item;
  for (j in 1 : p) {
    item[j] = x[ : , j];
  }
}
parameters {
  vector[p] alpha;  // thresholds
  vector[choose(p, 2)] beta;  // couplings
}
model {
  matrix[p, p] couplings = network(beta, p);
  for (j in 1 : p) {
    target += magnitude_adj * bernoulli_logit_glm_lpmf(item[j] | X, alpha[j], couplings[ : , j]);
  }
  if (use_priors) {
    alpha ~ normal(0, 3);  // Wide, since with 0/1 coding thresholds lie far below zero.
    beta ~ std_normal();
  }
}
generated quantities {
  // Per person, not per response, and without magnitude_adj.
  vector[n] log_lik = log_inv_logit(signs .* (rep_matrix(alpha', n) + X * network(beta, p)))
                      * ones_vector(p);
}
