// The model of ising_network.stan, with the same data, fitted by its exact likelihood:
//   P(x) is proportional to exp(alpha' x + the sum of beta[jk] over the pairs that are both 1)
//
// A 9 in x is a missing answer, and is summed over. That is valid if answers are missing at random:
// whether a person skips an item may depend on the answers that they gave, but not on the others.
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

  // The positions at which `flags` equals `value`.
  array[] int which(array[] int flags, int value) {
    array[size(flags)] int found;
    int count = 0;
    for (k in 1 : size(flags)) {
      if (flags[k] == value) {
        count += 1;
        found[count] = k;
      }
    }
    return head(found, count);
  }

  // How many of the items each person answered: 2 for all, 1 for some and 0 for none.
  array[] int extents(array[,] int x) {
    array[size(x)] int extent;
    for (i in 1 : size(x)) {
      extent[i] = (min(x[i]) < 9) + (max(x[i]) < 9);
    }
    return extent;
  }

  // All 2^m patterns of m items. Its top left corner has those of fewer items.
  matrix all_patterns(int m) {
    matrix[to_int(2 ^ m), m] patterns;
    for (state in 1 : rows(patterns)) {
      for (j in 1 : m) {
        patterns[state, j] = ((state - 1) %/% to_int(2 ^ (j - 1))) % 2;
      }
    }
    return patterns;
  }

  // The unnormalised log probability of each pattern of some items, whose thresholds are `field`.
  vector energies(vector field, matrix couplings, matrix patterns) {
    vector[to_int(2 ^ rows(field))] energy;
    int known = 2;
    energy[1] = 0;
    energy[2] = field[1];
    for (j in 2 : rows(field)) {
      energy[known + 1 : 2 * known] = energy[ : known] + field[j]
                                      + patterns[ : known,  : j - 1] * couplings[ : j - 1, j];
      known *= 2;
    }
    return energy;
  }

  // The weight of each pattern of the items `own`, times that of its couplings with each pattern
  // of the items `next`.
  matrix weights(array[] int own, array[] int next, vector field, matrix couplings,
                 matrix patterns) {
    int own_states = to_int(2 ^ size(own));
    int next_states = to_int(2 ^ size(next));
    return exp(append_col(patterns[ : own_states,  : size(own)] * couplings[own, next],
                          energies(field[own], couplings[own, own], patterns))
               * append_col(patterns[ : next_states,  : size(next)], ones_vector(next_states))');
  }

  // The log of the total weight of all patterns of some `items`.
  real log_normaliser(array[] int items, vector field, matrix couplings, matrix patterns) {
    int m = size(items);
    if (m <= 8) {
      return log_sum_exp(energies(field[items], couplings[items, items], patterns));
    }
    // With the items in three groups, a pattern's weight is a product of three factors that each
    // involve two groups. The sum over all 2^m patterns is then the trace of a matrix product.
    array[m %/% 3] int a = head(items, m %/% 3);
    array[(m + 1) %/% 3] int b = segment(items, size(a) + 1, (m + 1) %/% 3);
    array[(m + 2) %/% 3] int c = tail(items, (m + 2) %/% 3);
    return log(dot_product(to_vector(weights(a, b, field, couplings, patterns)
                                     * weights(b, c, field, couplings, patterns)),
                           to_vector(weights(c, a, field, couplings, patterns)')));
  }
}
data {
  int<lower=1> n;  // people
  int<lower=2> p;  // items
  array[n, p] int<lower=0, upper=9> x;  // 0 or 1, or 9 for a missing answer
  real<lower=0> magnitude_adj;  // 1 for the plain likelihood
  int<lower=0, upper=1> use_priors;
}
transformed data {
  if (p > 24) {
    reject("The exact likelihood sums over 2^p patterns and is limited to 24 items, but p = ", p,
           ". Fit the pseudo-likelihood program `ising_network` and adjust it.");
  }
  matrix[n, p] X;  // The answers, with 0 for a missing one.
  for (i in 1 : n) {
    if (size(which(x[i], 0)) + size(which(x[i], 1)) + size(which(x[i], 9)) < p) {
      reject("x must be 0, 1, or 9 for a missing answer, but row ", i, " is ", x[i]);
    }
    for (j in 1 : p) {
      X[i, j] = x[i, j] == 1;
    }
  }
  array[size(which(extents(x), 0))] int empty = which(extents(x), 0);
  array[size(which(extents(x), 1))] int incomplete = which(extents(x), 1);
  real completions = 0;
  for (i in incomplete) {
    completions += 2 ^ size(which(x[i], 9));
  }
  if (completions > 2 ^ 27) {
    reject("The missing answers can be filled in ", completions, " ways, counted over all rows, ",
           "and the limit is 2^27. Leave out the items that most people skipped.");
  }
  int answered = n - size(empty);
  array[p] int items = linspaced_int_array(p, 1, p);
  matrix[256, 8] patterns = all_patterns(8);
  // The sufficient statistics. Each pair is in the matrix of couplings twice.
  row_vector[p] ones = ones_row_vector(n) * X;
  vector[p * p] pairs = to_vector(crossprod(X)) / 2;
  matrix[p, size(incomplete)] given = X[incomplete]';
}
parameters {
  vector[p] alpha;  // thresholds
  vector[choose(p, 2)] beta;  // couplings
}
model {
  matrix[p, p] couplings = network(beta, p);
  // The thresholds of a person's skipped items, once their answers are fixed.
  matrix[p, size(incomplete)] fields = rep_matrix(alpha, size(incomplete)) + couplings * given;
  target += magnitude_adj * (ones * alpha + dot_product(pairs, to_vector(couplings))
                             - answered * log_normaliser(items, alpha, couplings, patterns));
  for (k in 1 : size(incomplete)) {
    target += magnitude_adj * log_normaliser(which(x[incomplete[k]], 9), fields[ : , k], couplings,
                                             patterns);
  }
  if (use_priors) {
    alpha ~ normal(0, 3);  // Wide, since with 0/1 coding thresholds lie far below zero.
    beta ~ std_normal();
  }
}
generated quantities {
  vector[n] log_lik;  // per person, and without magnitude_adj
  {
    matrix[p, p] couplings = network(beta, p);
    matrix[p, size(incomplete)] fields = rep_matrix(alpha, size(incomplete)) + couplings * given;
    log_lik = X * alpha + rows_dot_product(X * couplings, X) / 2
              - log_normaliser(items, alpha, couplings, patterns);
    log_lik[empty] = zeros_vector(size(empty));
    for (k in 1 : size(incomplete)) {
      log_lik[incomplete[k]] += log_normaliser(which(x[incomplete[k]], 9), fields[ : , k],
                                               couplings, patterns);
    }
  }
}
