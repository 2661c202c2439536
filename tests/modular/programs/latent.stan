// The biased-normal model, with the choices that make semi-modular inference harder.
data {
  real zbar;
  real z_se;
  int n2;
  vector[n2] w;
  int prior;  // of eta. 1: centred on phi, 2: flat, 3: flat, and cut off below phi
  real nu2;
}
parameters {
  real psi;  // module one's own
  real phi;
  real eta;
}
model {
  psi ~ normal(0, z_se / sqrt(2));
  zbar ~ normal(phi + psi, z_se / sqrt(2));
  if (prior == 1) {
    eta ~ normal(phi, 0.5);
  } else if (prior == 3) {
    target += log_inv_logit(eta - phi);
  }
  target += nu2 * normal_lpdf(w | eta, 1);
}
