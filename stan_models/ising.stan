// Ising model with one common coupling, fitted by Besag's pseudo-likelihood:
//   logit P(x[i, j] = 1 | the rest of x[i]) = alpha[j] + beta * (sum of the rest)
//
// A 9 in x is a missing answer. Each of that person's answers is then conditioned on their other
// answers alone, by summing over what the missing ones could have been. That assumes that answers
// are missing completely at random. ising_full.stan needs only missing at random.
//
// `log_lik`, `magnitude_adj` and `use_priors` follow the conventions of R pseudopost.
functions {
  // Row j, column r + 1: the logit of item j when r of the other items are 1.
  matrix conditional_logits(vector alpha, real beta) {
    int p = rows(alpha);
    return rep_matrix(alpha, p) + rep_matrix(beta * linspaced_row_vector(p, 0, p - 1), p);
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

  // Whether each person left some item out.
  array[] int has_gaps(array[,] int x) {
    array[size(x)] int gaps;
    for (i in 1 : size(x)) {
      gaps[i] = max(x[i]) == 9;
    }
    return gaps;
  }

  // Entry s + 1: the log of the sum of exp(alpha' x) over the patterns x that have s ones.
  vector by_total(vector alpha) {
    vector[rows(alpha) + 1] sums;
    sums[1] = 0;
    for (j in 1 : rows(alpha)) {
      vector[j] with_item = sums[ : j] + alpha[j];
      sums[j + 1] = with_item[j];
      if (j > 1) {
        sums[2 : j] = log_sum_exp(sums[2 : j], with_item[ : j - 1]);
      }
    }
    return sums;
  }

  // One person's sum of log P(an answer | their other answers).
  real answered_lpmf(array[] int x, vector alpha, real beta) {
    int m = size(which(x, 9));
    int total = size(which(x, 1));
    vector[m + 1] s = linspaced_vector(m + 1, 0, m);
    // The chance that the skipped items sum to s, given the answers.
    vector[m + 1] log_chance = log_softmax(by_total(alpha[which(x, 9)])
                                           + beta * (s .* (s - 1) / 2 + total * s));
    // What the other items add to the logit of an item that was answered 0, or 1.
    real beside_zero = beta * total + log_sum_exp(log_chance + beta * s);
    real beside_one = beta * (total - 1) - log_sum_exp(log_chance - beta * s);
    return sum(log1m_inv_logit(alpha[which(x, 0)] + beside_zero))
           + sum(log_inv_logit(alpha[which(x, 1)] + beside_one));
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
  for (i in 1 : n) {
    if (size(which(x[i], 0)) + size(which(x[i], 1)) + size(which(x[i], 9)) < p) {
      reject("x must be 0, 1, or 9 for a missing answer, but row ", i, " is ", x[i]);
    }
  }
  int n_complete = n - sum(has_gaps(x));
  array[n_complete] int complete = which(has_gaps(x), 0);
  array[n - n_complete] int incomplete = which(has_gaps(x), 1);

  // In a complete row, a response's probability depends only on its cell in a table, so counts of
  // cells suffice and a gradient costs the same for any n. Cells run down the columns of
  // [zeros, ones].
  array[n, p] int cell;
  vector[2 * p * p] count = rep_vector(0, 2 * p * p);
  for (i in complete) {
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
  for (i in incomplete) {
    target += magnitude_adj * answered_lpmf(x[i] | alpha, beta);
  }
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
    for (i in complete) {
      log_lik[i] = sum(log_prob[cell[i]]);
    }
    for (i in incomplete) {
      log_lik[i] = answered_lpmf(x[i] | alpha, beta);
    }
  }
}
