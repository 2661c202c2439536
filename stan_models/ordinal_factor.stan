// One-factor model for ordinal items, fitted by pairwise likelihood. Item j cuts the standard
// normal response loading[j] * factor + noise at threshold[j].
functions {
  // Log probabilities of each pair of answers. Row or column k + K * (j - 1) is answer k to item j.
  matrix pair_log_probs(vector loading, array[] vector threshold, vector grid, vector weight) {
    int p = rows(loading), K = rows(threshold[1]) + 1, Q = rows(grid);
    matrix[Q, p * K] given_factor;
    for (j in 1 : p) {
      vector[Q] below = zeros_vector(Q);
      for (k in 1 : K) {
        vector[Q] up_to = k == K ? ones_vector(Q)
                          : Phi((threshold[j, k] - loading[j] * grid) / sqrt(1 - loading[j] ^ 2));
        given_factor[ : , k + K * (j - 1)] = up_to - below;
        below = up_to;
      }
    }
    // The floor keeps cells that nobody can be in, within one item, from giving 0 * -inf.
    return log(crossprod(diag_pre_multiply(sqrt(weight), given_factor)) + 1e-300);
  }
}
data {
  int<lower=1> n;  // people
  int<lower=3> p;  // items
  int<lower=2> K;  // categories
  array[n, p] int<lower=1, upper=K> y;
  real<lower=0> magnitude_adj;  // 1 for the plain pairwise likelihood
  int<lower=0, upper=1> use_priors;
}
transformed data {
  // The factor is summed over a grid, which is accurate to 1e-6 for loadings up to 0.95.
  vector[51] grid = linspaced_vector(51, -6, 6);
  vector[51] weight = softmax(-0.5 * square(grid));
  array[n, p] int cell;
  matrix[p * K, p * K] count = rep_matrix(0, p * K, p * K);
  for (i in 1 : n) {
    for (j in 1 : p) {
      cell[i, j] = y[i, j] + K * (j - 1);
      for (other in 1 : j - 1) {
        count[cell[i, other], cell[i, j]] += 1;
      }
    }
  }
}
parameters {
  // Positive loadings fix the factor's direction, so reverse any item that is keyed the other way.
  vector<lower=0, upper=1>[p] loading;
  array[p] ordered[K - 1] threshold;
}
model {
  target += magnitude_adj * sum(count .* pair_log_probs(loading, threshold, grid, weight));
  if (use_priors) {
    for (j in 1 : p) {
      threshold[j] ~ normal(0, 3);
    }
  }
}
generated quantities {
  vector[n] log_lik = zeros_vector(n);  // per person: the sum over pairs of items
  {
    matrix[p * K, p * K] log_prob = pair_log_probs(loading, threshold, grid, weight);
    for (i in 1 : n) {
      for (j in 2 : p) {
        log_lik[i] += sum(log_prob[cell[i, 1 : j - 1], cell[i, j]]);
      }
    }
  }
}
