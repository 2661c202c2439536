// Ising model with one common coupling, fitted by Besag's pseudo-likelihood:
//   logit P(x[i, j] = 1 | the rest of x[i]) = alpha[j] + beta * (sum of the rest)
//
// `log_lik`, `magnitude_adj` and `use_priors` follow the conventions of R pseudopost.
functions {
  // Row j, column r + 1: the logit of item j when r of the other items are 1.
  matrix conditional_logits(vector alpha, real beta) {
    int p = rows(alpha);
    return rep_matrix(alpha, p) + rep_matrix(beta * linspaced_row_vector(p, 0, p - 1), p);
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
  // A response's probability depends only on its cell in a table, so counts of cells suffice and
  // a gradient costs the same for any n. Cells run down the columns of [zeros, ones].
  array[n, p] int cell;
  vector[2 * p * p] count = rep_vector(0, 2 * p * p);
  for (i in 1 : n) {
    int total = sum(x[i]);
    for (j in 1 : p) {
      cell[i, j] = j + p * (total - x[i, j]) + p * p * x[i, j];
      count[cell[i, j]] += 1;
    }
  }
}
parameters {
  vector[p] alpha;  // thresholds
  real beta;  // coupling
}
model {
  vector[p * p] eta = to_vector(conditional_logits(alpha, beta));
  target += magnitude_adj * dot_product(count, log_inv_logit(append_row(-eta, eta)));
  if (use_priors) {
    alpha ~ std_normal();
    beta ~ std_normal();
  }
}
generated quantities {
  vector[n] log_lik;  // per person, not per response, and without magnitude_adj
  {
    vector[p * p] eta = to_vector(conditional_logits(alpha, beta));
    vector[2 * p * p] log_prob = log_inv_logit(append_row(-eta, eta));
    for (i in 1 : n) {
      log_lik[i] = sum(log_prob[cell[i]]);
    }
  }
}
