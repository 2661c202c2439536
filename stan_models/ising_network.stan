// Ising network with a coupling for each pair of items, fitted by Besag's pseudo-likelihood:
//   logit P(x[i, j] = 1 | the rest of x[i]) = alpha[j] + sum over k != j of beta[jk] * x[i, k]
//
// A 9 in x is a missing answer. Each of that person's answers is then conditioned on their other
// answers alone, by summing over what the missing ones could have been. That assumes that answers
// are missing completely at random. ising_network_full.stan needs only missing at random.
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

  // For each column s of `shifts`, the mean of exp(pattern * s) over patterns with these chances.
  row_vector mean_exp(vector chances, matrix shifts, matrix patterns) {
    int m = rows(shifts);
    if (m <= 3) {
      return chances' * exp(patterns[ : rows(chances),  : m] * shifts);
    }
    // exp(pattern * s) is a product over the pattern's two halves, which saves most of the work.
    int half = m %/% 2;
    int low = to_int(2 ^ half);
    int high = rows(chances) %/% low;
    return columns_dot_product(exp(patterns[ : low,  : half] * shifts[ : half]),
                               to_matrix(chances, low, high)
                               * exp(patterns[ : high,  : m - half] * shifts[half + 1 : ]));
  }

  // One person's sum of log P(an answer | their other answers). `field` has each item's logit with
  // the missing answers set to 0.
  real answered_lpmf(array[] int x, vector field, matrix couplings, matrix patterns) {
    array[size(which(x, 9))] int skipped = which(x, 9);
    array[size(x) - size(skipped)] int seen = append_array(which(x, 0), which(x, 1));
    vector[size(seen)] signs = 2 * to_vector(x[seen]) - 1;
    // Reversing an answer shifts the logits of the skipped items, and so the sum over them.
    matrix[size(skipped), size(seen)] shifts = diag_post_multiply(couplings[skipped, seen], -signs);
    vector[to_int(2 ^ size(skipped))] chances
        = softmax(energies(field[skipped], couplings[skipped, skipped], patterns));
    return sum(log_inv_logit(signs .* field[seen] - log(mean_exp(chances, shifts, patterns))'));
  }
}
data {
  int<lower=1> n;  // people
  int<lower=2> p;  // items
  array[n, p] int<lower=0, upper=9> x;  // 0 or 1, or 9 for a missing answer
  real<lower=0> magnitude_adj;  // 1 for the plain pseudo-likelihood
  int<lower=0, upper=1> use_priors;
}
transformed data {
  int most_skipped = 0;
  for (i in 1 : n) {
    int skipped = size(which(x[i], 9));
    if (size(which(x[i], 0)) + size(which(x[i], 1)) + skipped < p) {
      reject("x must be 0, 1, or 9 for a missing answer, but row ", i, " is ", x[i]);
    }
    if (skipped < p) {
      if (skipped > 12) {
        reject("Row ", i, " has ", skipped, " missing answers, and the limit is 12, because each ",
               "doubles the work. Drop such rows, which assumes nothing more than this program ",
               "does, or fit `ising_network_full`.");
      }
      most_skipped = max(most_skipped, skipped);
    }
  }
  matrix[to_int(2 ^ most_skipped), most_skipped] patterns = all_patterns(most_skipped);

  int n_complete = size(which(extents(x), 2));
  array[n_complete] int complete = which(extents(x), 2);
  array[size(which(extents(x), 1))] int incomplete = which(extents(x), 1);
  matrix[n_complete, p] X;
  array[p, n_complete] int item;
  matrix[p, size(incomplete)] given;  // The incomplete rows, with 0 for a missing answer.
  for (j in 1 : p) {
    item[j] = x[complete, j];
    X[ : , j] = to_vector(item[j]);
    for (k in 1 : size(incomplete)) {
      given[j, k] = x[incomplete[k], j] == 1;
    }
  }
  matrix[n_complete, p] signs = 2 * X - 1;
}
parameters {
  vector[p] alpha;  // thresholds
  vector[choose(p, 2)] beta;  // couplings
}
model {
  matrix[p, p] couplings = network(beta, p);
  matrix[p, size(incomplete)] fields = rep_matrix(alpha, size(incomplete)) + couplings * given;
  for (j in 1 : p) {
    target += magnitude_adj * bernoulli_logit_glm_lpmf(item[j] | X, alpha[j], couplings[ : , j]);
  }
  for (k in 1 : size(incomplete)) {
    target += magnitude_adj * answered_lpmf(x[incomplete[k]] | fields[ : , k], couplings, patterns);
  }
  if (use_priors) {
    alpha ~ normal(0, 3);  // Wide, since with 0/1 coding thresholds lie far below zero.
    beta ~ std_normal();
  }
}
generated quantities {
  vector[n] log_lik = zeros_vector(n);  // per person, not per response, and without magnitude_adj
  {
    matrix[p, p] couplings = network(beta, p);
    matrix[p, size(incomplete)] fields = rep_matrix(alpha, size(incomplete)) + couplings * given;
    log_lik[complete] = log_inv_logit(signs .* (rep_matrix(alpha', n_complete) + X * couplings))
                        * ones_vector(p);
    for (k in 1 : size(incomplete)) {
      int i = incomplete[k];
      log_lik[i] = answered_lpmf(x[i] | fields[ : , k], couplings, patterns);
    }
  }
}
