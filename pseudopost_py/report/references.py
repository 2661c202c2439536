"""The works that the methods paragraphs cite, by the keys that follow their dollar signs."""

from string import Template

# Each is its citation in the text, a colon, and its reference.
_WORKS = {
    "bell2002": "Bell & McCaffrey, 2002: Bell, R. M., & McCaffrey, D. F. (2002). Bias reduction in "
    "standard errors for linear regression with multi-stage samples. Survey Methodology, 28, "
    "169–181.",
    "binder1983": "Binder, 1983: Binder, D. A. (1983). On the variances of asymptotically normal "
    "estimators from complex surveys. International Statistical Review, 51, 279–292.",
    "buerkner2020": "Bürkner et al., 2020: Bürkner, P.-C., Gabry, J., & Vehtari, A. (2020). "
    "Approximate leave-future-out cross-validation for Bayesian time series models. Journal of "
    "Statistical Computation and Simulation, 90, 2499–2523.",
    "cameron2011": "Cameron et al., 2011: Cameron, A. C., Gelbach, J. B., & Miller, D. L. (2011). "
    "Robust inference with multiway clustering. Journal of Business & Economic Statistics, 29, "
    "238–249.",
    "carmona2020": "Carmona & Nicholls, 2020: Carmona, C., & Nicholls, G. (2020). Semi-modular "
    "inference: enhanced learning in multi-modular models by tempering the influence of "
    "components. Proceedings of Machine Learning Research, 108, 4226–4235.",
    "carpenter2017": "Carpenter et al., 2017: Carpenter, B., Gelman, A., Hoffman, M. D., et al. "
    "(2017). Stan: a probabilistic programming language. Journal of Statistical Software, 76(1).",
    "delmoral2006": "Del Moral et al., 2006: Del Moral, P., Doucet, A., & Jasra, A. (2006). "
    "Sequential Monte Carlo samplers. Journal of the Royal Statistical Society B, 68, 411–436.",
    "frazier2025": "Frazier & Nott, 2025: Frazier, D. T., & Nott, D. J. (2025). Cutting feedback "
    "and modularized analyses in generalized Bayesian inference. Bayesian Analysis, 20(4). "
    "doi:10.1214/24-BA1448.",
    "giordano2023": "Giordano & Broderick, 2023: Giordano, R., & Broderick, T. (2023). The "
    "Bayesian infinitesimal jackknife for variance. arXiv:2305.06466.",
    "hansen2025": "Hansen, 2025: Hansen, B. E. (2025). Standard errors for "
    "difference-in-difference regression. Journal of Applied Econometrics, 40, 291–309.",
    "hausman1978": "Hausman, 1978: Hausman, J. A. (1978). Specification tests in econometrics. "
    "Econometrica, 46, 1251–1271.",
    "kallioinen2024": "Kallioinen et al., 2024: Kallioinen, N., Paananen, T., Bürkner, P.-C., & "
    "Vehtari, A. (2024). Detecting and diagnosing prior and likelihood sensitivity with "
    "power-scaling. Statistics and Computing, 34, 57.",
    "lai": "Lai, n.d.: Lai, M. (n.d.). pseudopost [R package]. github.com/marklhc/pseudopost",
    "lazarus2018": "Lazarus et al., 2018: Lazarus, E., Lewis, D. J., Stock, J. H., & Watson, M. W. "
    "(2018). HAR inference: recommendations for practice. Journal of Business & Economic "
    "Statistics, 36, 541–559.",
    "liang1986": "Liang & Zeger, 1986: Liang, K.-Y., & Zeger, S. L. (1986). Longitudinal data "
    "analysis using generalized linear models. Biometrika, 73, 13–22.",
    "mueller2013": "Müller, 2013: Müller, U. K. (2013). Risk of Bayesian inference in "
    "misspecified models, and the sandwich covariance matrix. Econometrica, 81, 1805–1849.",
    "newey1987": "Newey & West, 1987: Newey, W. K., & West, K. D. (1987). A simple, positive "
    "semi-definite, heteroskedasticity and autocorrelation consistent covariance matrix. "
    "Econometrica, 55, 703–708.",
    "plummer2015": "Plummer, 2015: Plummer, M. (2015). Cuts in Bayesian graphical models. "
    "Statistics and Computing, 25, 37–43.",
    "ribatet2012": "Ribatet et al., 2012: Ribatet, M., Cooley, D., & Davison, A. C. (2012). "
    "Bayesian inference from composite likelihoods, with an application to spatial extremes. "
    "Statistica Sinica, 22, 813–845.",
    "rust1996": "Rust & Rao, 1996: Rust, K. F., & Rao, J. N. K. (1996). Variance estimation for "
    "complex surveys using replication techniques. Statistical Methods in Medical Research, 5, "
    "283–310.",
    "scott2016": "Scott et al., 2016: Scott, S. L., Blocker, A. W., Bonassi, F. V., et al. "
    "(2016). Bayes and big data: the consensus Monte Carlo algorithm. International Journal of "
    "Management Science and Engineering Management, 11, 78–88.",
    "shaby2014": "Shaby, 2014: Shaby, B. A. (2014). The open-faced sandwich adjustment for MCMC "
    "using estimating functions. Journal of Computational and Graphical Statistics, 23, 853–876.",
    "vehtari2020": "Vehtari et al., 2020: Vehtari, A., Gelman, A., Sivula, T., et al. (2020). "
    "Expectation propagation as a way of life: a framework for Bayesian inference on partitioned "
    "data. Journal of Machine Learning Research, 21(17).",
    "vehtari2024": "Vehtari et al., 2024: Vehtari, A., Simpson, D., Gelman, A., Yao, Y., & Gabry, "
    "J. (2024). Pareto smoothed importance sampling. Journal of Machine Learning Research, "
    "25(72).",
    "williams2021": "Williams & Savitsky, 2021: Williams, M. R., & Savitsky, T. D. (2021). "
    "Uncertainty estimation for pseudo-Bayesian inference under complex sampling. International "
    "Statistical Review, 89(1), 72–107.",
}


def with_citations(paragraph: str) -> tuple[str, list[str]]:
    """Return the paragraph with its keys written out, and the references in alphabetical order."""
    template = Template(paragraph)
    cited = {key: _WORKS[key].split(": ", 1) for key in sorted(template.get_identifiers())}
    text = template.substitute({key: citation for key, (citation, _) in cited.items()})
    return text, [reference for _, reference in cited.values()]
