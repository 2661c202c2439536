// Normal-normal model with J groups of m. Forms: 0 marginal, 1 centred, 2 non-centred.
// `kind` picks log_lik: 0 marginal, 1 with the effect's centred density, 2 conditional by group,
// 3 conditional by observation.
functions {
  vector marginal(vector ybar, vector within, int m, real mu, real tau, real sigma) {
    real v = square(tau) + square(sigma) / m;
    return -0.5 * (within / square(sigma) + square(ybar - mu) / v + log(v)) - (m - 1) * log(sigma);
  }
  vector conditional(vector ybar, vector within, int m, vector b, real sigma) {
    return -0.5 * (within + m * square(ybar - b)) / square(sigma) - m * log(sigma);
  }
}
data {
  int J, m, form, kind, use_priors;
  matrix[m, J] y;
}
transformed data {
  vector[J] ybar = y' * ones_vector(m) / m;
  vector[J] within = columns_dot_self(y)' - m * square(ybar);
}
parameters {
  real mu;
  real<lower=0> tau, sigma;
  vector[form ? J : 0] raw;
}
transformed parameters {
  vector[form ? J : 0] b = form == 2 ? mu + tau * raw : raw;
}
model {
  if (form) {
    raw ~ normal(form == 1 ? mu : 0, form == 1 ? tau : 1);
    target += conditional(ybar, within, m, b, sigma);
  } else {
    target += marginal(ybar, within, m, mu, tau, sigma);
  }
  if (use_priors) {
    [mu, tau, sigma] ~ normal(0, 10);
  }
}
generated quantities {
  vector[kind == 3 ? J * m : J] log_lik;
  if (kind == 0) {
    log_lik = marginal(ybar, within, m, mu, tau, sigma);
  } else if (kind == 3) {
    log_lik = -0.5 * square(to_vector(y - rep_matrix(b', m)) / sigma) - log(sigma);
  } else {
    log_lik = conditional(ybar, within, m, b, sigma);
    if (kind == 1) {
      log_lik -= 0.5 * square((b - mu) / tau) + log(tau);
    }
  }
}
