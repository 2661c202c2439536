// Module two alone. `shape` picks a conditional of x = eta - phi whose quantiles are known.
data {
  int shape;
  int d;
  real a;
  real phi;
  int<lower=0, upper=9> level;
}
parameters {
  vector[d] eta;
}
transformed parameters {
  vector[d] x = eta - phi;
}
model {
  if (shape == 1) {
    x ~ normal(level, a);
  } else if (shape == 2) {  // log of a gamma(a) variable
    target += a * x - exp(x);
  } else if (shape == 3) {
    x ~ student_t(a, 0, 1);
  } else if (shape == 4) {  // two modes, with weights that depend on phi
    target += log_mix(inv_logit(2 * sin(phi) - 1), normal_lpdf(x | a, 0.5), normal_lpdf(x | 0, 1));
  } else if (shape == 5) {
    x ~ double_exponential(0, 1);
  } else if (shape == 6) {  // normal, except for the few draws with level 1
    if (level) {
      target += a * x - exp(x);
    } else {
      x ~ std_normal();
    }
  } else if (shape == 7) {  // a funnel
    x[1] ~ normal(0, a);
    x[2 : d] ~ normal(0, exp(x[1]));
  } else if (shape == 8) {  // scales that differ by orders of magnitude, and from draw to draw
    for (k in 1 : d) {
      x[k] ~ logistic(0, a ^ (k - 2) * exp((k % 2 ? 2 : -2) * phi));
    }
  } else if (shape == 9) {  // a bound that is not declared
    if (min(x) < 0) {
      reject("x is negative");
    }
    x ~ gamma(a, 1);
  } else if (shape == 10) {  // a normal core that hides a wide component
    target += log_mix(0.05, normal_lpdf(x | 0, a), std_normal_lpdf(x));
  } else if (shape == 11) {  // improper: eta[d] is flat
    x[1] ~ std_normal();
  } else if (shape == 12) {  // improper: only the sum is identified
    sum(x) ~ std_normal();
  } else if (shape == 13) {  // improper: separation
    target += log_inv_logit(x);
  } else if (shape == 14) {  // improper, though it has a mode
    target += -0.5 * log1p(square(x));
  } else if (shape == 15) {  // improper where level is 1
    target += -0.5 * (1 - level) * square(x);
  }
}
generated quantities {
  real noise = normal_rng(0, 1);
  int count = poisson_rng(level == 9 ? 1e12 : 1);
}
