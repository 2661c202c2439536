// Families: 0 normal with unit sd, 1 normal, 2 Poisson, 3 logistic.
vector pointwise(int family, vector y, vector eta, array[] real sigma) {
  if (family == 0) {
    return -0.5 * square(y - eta);
  } else if (family == 1) {
    return -0.5 * square((y - eta) / sigma[1]) - log(sigma[1]);
  } else if (family == 2) {
    return y .* eta - exp(eta);
  }
  return y .* eta - log1p_exp(eta);
}
