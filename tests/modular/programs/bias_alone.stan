// Module two of latent.stan, with `~` where phi is data.
data {
  int n2;
  vector[n2] w;
  real phi;
  real nu2;
}
parameters {
  real eta;
}
model {
  eta ~ normal(phi, 0.5);
  target += nu2 * normal_lupdf(w | eta, 1);
}
