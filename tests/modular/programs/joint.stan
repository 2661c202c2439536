// An ordinary joint program: no rate and no log_lik. z is trusted and w is suspect.
// `form` picks how the two are tied together; cut_cases.py names the forms.
data {
  int form;
  int n1;
  int n2;
  vector[n1] z;
  vector[n2] w;
}
transformed data {
  real offset_of_w = form == 17 ? normal_rng(0, 5) : 0;
  int has_eta = form <= 2 || (form >= 11 && form <= 14) || form >= 17;
  int has_theta = form >= 5 && form <= 7;
}
parameters {
  array[form == 1 || form == 19] real mu;
  real phi;
  array[form == 1] real psi;
  array[has_eta] real eta;
  array[form == 3] real<lower=0, upper=exp(phi)> below;
  array[form == 3 || form == 4] real<lower=phi> above;
  array[has_theta] vector[3] theta;
  array[form == 8] simplex[3] p;
  array[form == 12] real<lower=0> sigma;
  vector<offset=phi, multiplier=exp(phi)>[form == 15 ? 4 : 0] effects;
}
transformed parameters {
  array[form == 14] real<lower=0> positive;
  if (form == 14) {
    positive[1] = phi + eta[1];
  }
}
model {
  // Module one
  if (form == 1) {
    mu[1] ~ normal(0, 0.6);
    phi ~ normal(mu[1], 0.8);
    psi[1] ~ normal(0, 0.3);
    z ~ normal(phi + psi[1], 2);
  } else if (form == 19) {  // written out, with the scale that module two's prior has too
    mu[1] ~ normal(0, 0.5);
    target += -0.5 * square(phi / exp(mu[1])) - mu[1];
    z ~ normal(phi, 2);
  } else if (form == 21) {  // a flat prior
    z ~ normal(phi, 2);
  } else {
    phi ~ std_normal();
    if (has_theta) {
      z ~ normal(theta[1, 2], 2);
    } else if (form == 8) {
      z ~ normal(p[1, 1], 2);
    } else if (form == 9) {
      target += normal_lpdf(z[1] - w[1] | phi, 1);
    } else {
      z ~ normal(phi, 2);
    }
  }
  // Module two. Form 2 has a flat prior on eta.
  if (form == 1) {
    eta[1] ~ normal(phi, 0.5);
    w ~ normal(eta[1], 1);
  } else if (form == 2 || form == 14 || form == 17) {
    w ~ normal(phi + eta[1] + offset_of_w, 1);
  } else if (form == 3 || form == 4) {
    above[1] ~ std_normal();
    if (form == 4) {
      target += -std_normal_lccdf(phi | );
    }
    w ~ normal(above[1], 1);
  } else if (form == 5) {
    theta[1] ~ std_normal();
    w ~ normal(theta[1, 2] + theta[1, 3], 1);
  } else if (form == 6) {
    theta[1] ~ normal(phi, 0.5);
    w ~ normal(theta[1, 3], 1);
  } else if (form == 7) {
    theta[1, 1] ~ std_normal();
    theta[1, 2 : 3] ~ normal(theta[1, 1 : 2], 1);
    w ~ normal(theta[1, 3], 1);
  } else if (form == 8) {
    w ~ normal(p[1, 2], 1);
  } else if (form == 10) {
    w ~ normal(phi, 1);
  } else if (form == 11) {
    eta[1] ~ std_normal();
    w ~ normal(eta[1], 1);
  } else if (form == 12) {  // both densities written out
    target += -0.5 * square(eta[1] / exp(phi)) - phi;
    target += -0.5 * dot_self((w - eta[1]) / sigma[1]);
    target += -n2 * log(sigma[1]);
  } else if (form == 13) {
    eta[1] - phi ~ normal(0, 0.5);
    w ~ normal(eta[1], 1);
  } else if (form == 15) {
    effects ~ normal(phi, exp(phi));
    w ~ normal(effects[1], 1);
  } else if (form == 16) {  // switched off
    target += 0 * normal_lpdf(w | phi, 1);
  } else if (form == 18) {  // a prior of both, beside one of each
    eta[1] ~ std_normal();
    eta[1] - phi ~ std_normal();
    w ~ normal(eta[1], 1);
  } else if (form == 19) {
    target += -0.5 * square(eta[1] / exp(mu[1])) - mu[1];
    w ~ normal(eta[1], 1);
  } else if (form == 20) {  // a term that may be either's
    target += -0.5 * square(eta[1] / exp(phi));
    target += -phi;
    w ~ normal(eta[1], 1);
  } else if (form == 21) {
    real bias = eta[1] - phi;
    bias ~ normal(0, 0.5);
    w ~ normal(eta[1], 1);
  }
}
