"""The numbers that steer and judge the cut and the semi-modular posteriors."""

# The search for modes -----------------------------------------------------------------------------
# Parameters in η. A Hessian for each φ costs d gradients, so past the first figure NUTS is cheaper,
# and past the second the matrices of one batch no longer fit in memory.
MOST_FOR_AUTO, MOST_FOR_LAPLACE = 100, 500
SURVEY = 64  # values of φ at which modes are found from scratch; fewer if η is long
MOST_MODES = 6  # All the labellings of a mixture of three.
NEGLIGIBLE_MODE = 1e-4  # of the mass: under one draw in 4000
SAME_MODE = 0.5  # standard deviations; two maxima cannot be closer than this and distinct
SHARE_WITH_A_MODE = 0.75  # Below this share of the survey, Laplace fits are not worth trying.

# The pilot ----------------------------------------------------------------------------------------
PILOT_ROWS, PILOT_CHAINS = 12, 2  # values of φ, and the fewest chains at each that give an R-hat
PILOT_LENGTH = 160  # Together about 4000 draws, which see tails down to a mass of 1e-3.
# Warm-up iterations from a Laplace fit, which needs only a step size, and from scratch.
PILOT_WARMUP_FROM_MODES, PILOT_WARMUP_FROM_SCRATCH = 80, 300
# Laplace's coordinates suit a conditional whose spread in them is within this factor of 1 and whose
# median is within these sds. NUTS absorbs no larger difference of scales without a new metric.
SCALE_FACTOR, FAR_OFF_CENTRE = 4, 3

# The choice of method. Errors are total variation distances. --------------------------------------
EXACT_ENOUGH = 2e-3  # for the normal: it moves a tail probability by less than 4000 draws can show
SMALL_BIAS = 2e-4  # for resampling: a tenth of that, since the bound on it is itself noisy
PROPOSALS = (
    8,
    16,
    32,
    64,
    128,
    256,
    512,
)  # for each φ; the fewest that reach `SMALL_BIAS` are used
MOST_WORTHWHILE = 128  # proposals; beyond these NUTS is cheaper.
# A method that the user chose is warned of past these errors: about a third of a 90% interval's two
# tails for the normal, and a twentieth for resampling, whose error is all in the tails.
VISIBLE_ERROR, VISIBLE_BIAS = 0.03, 0.005
WRONG_WEIGHTS = 0.05  # Only a bias this large upsets the shares of modes, or m(w|φ).

# A short chain for each φ -------------------------------------------------------------------------
# Warm-up iterations: with a Laplace metric, with the pilot's, to adapt a metric, and for a second
# try.
WARMUP_FROM_MODE, WARMUP_FROM_PILOT, WARMUP_FOR_METRIC, CAREFUL_WARMUP = 20, 40, 150, 300
# A chain runs for this many autocorrelation times, which leaves e⁻⁸ of its start, within these
# limits.
TIMES_TO_FORGET, SHORTEST_CHAIN, LONGEST_CHAIN = 4, 10, 500
STUCK = 0.2  # A mean acceptance this far below its target means that the step size has failed.
DEEP_TREES = (
    0.05  # If this share of the pilot's trees are full, a chain's own are no sign of trouble.
)
DRIFT_LEVEL = 1e-3  # of the sign test, over all coordinates, so that sound runs are rarely repeated
MOST_EXTENSIONS = 2  # Each triples the chains' length.

# Semi-modular posteriors --------------------------------------------------------------------------
# Unthinned, NUTS learns spreads slowly, and every draw of φ costs a conditional. So the joint fit
# starts thinned, and is run until its autocorrelation time is this short.
JOINT_THINNING, JOINT_TIME = 2, 3
FEWEST_JOINT_DRAWS = 1000  # With fewer, the ESS cannot reach what Stan's own checks ask.
FEWEST_PARTICLES = 2000  # Metropolis moves fit a covariance to the half that survive resampling.
LEAST_UPSTREAM_ESS = 100  # Reweighted draws of φ then give each mean to a tenth of its sd.
# Importance points for m(w|φ) are raised through these counts until the error of its log, which
# moves means by as many sds, is small. The next two errors call for a warning and for a refusal.
INTEGRAL_POINTS = (16, 64, 256, 1024)
SMALL_LOG_M_ERROR, LARGE_LOG_M_ERROR, HOPELESS_LOG_M_ERROR = 0.03, 0.1, 0.5
OTHER_MODULE_ONE = (
    0.3  # sds, beyond Monte Carlo error, between `upstream` and the program at rate 0
)
# Leave-one-out takes these draws of φ, and of η at each. The outer ones carry most of the error.
LOO_OUTER, LOO_INNER = 1000, 50

# Memory -------------------------------------------------------------------------------------------
MOST_CARRIED = 1000  # elements of an upstream variable that a result keeps for a later module
MOST_PROPAGATED = 1 << 27  # values, which is a gigabyte
