"""The numbers that steer sampling. numerics/convergence.py has those that judge it."""

# NUTS ---------------------------------------------------------------------------------------------
CHAINS, TREE_DEPTH, INIT_RADIUS = 4, 10, 2.0  # Stan's defaults.
# The target acceptance rates to go through while transitions diverge, from Stan's default.
ACCEPTANCES = (0.8, 0.95, 0.99)
# Past this share of divergences the cause is a wall, such as an undeclared bound, which ends
# trajectories however short their steps.
AT_A_WALL = 0.3
# Warm-up iterations: to adapt a step size, and to adapt the metric too after a run that mixed
# slowly.
STEP_WARMUP, METRIC_WARMUP = 100, 500
# Chains from afar get rounds of this much warm-up and these many draws, at these depths. Shallow
# trees show a narrow ridge at a fraction of the cost of following it.
SCOUT_WARMUP, SCOUT_DRAWS, SCOUT_DEPTHS = 200, 100, (6, 7, 8, 10)
# Chains that start from the draws of a similar density get a trial of this much warm-up and as many
# draws. Those draws' metric suits if the chains' spreads in it differ by less than this factor.
TRIAL_LENGTH, SUITABLE_METRIC = 40, 4
SUITABLE_STEP = 0.1  # times d^(−1/4), which is about the step for a normal in its own metric
SEPARATE_MODES = 1.4  # One chain in four at a mode of its own gives an R-hat of 1.5.
BESIDE_A_DRAW = 0.1  # sds; they start this near, so that a draw on a wall can be left.
SCOUT_ESS = 40  # Draws enough to know each standard deviation to about a tenth.
# A mode whose log mass is lower by this, plus 3√d for the noise in that estimate, is negligible.
NEGLIGIBLE_LOG_MASS = 12
FEWEST_ITERATIONS = 100  # of a chain; R-hat and the ESS of shorter ones are mostly noise.
# A run that mixes slowly is repeated this many times longer, and thinned, up to the limit. Four
# rounds allow for that and for both of the shorter steps.
LENGTHENING, MOST_THINNING, ROUNDS = 3, 9, 4
# Past these gradients a draw, one more round would pass the 500 that a refit of a hard model takes,
# with its warm-up.
STEPS_OF_A_REFIT = 100
SATURATED = 0.25  # With this share of trees at full depth, a longer run is too slow to help.
MOST_VALUES = 1 << 26  # Thinning stops before a run takes half a gigabyte.
MOST_DENSE_METRIC = 300  # parameters; past this a dense metric costs more than most gradients.
OUTLIER = 5  # Draws are clipped at this many robust sds, so that heavy tails cannot set the metric.
# Points are sought at these multiples of the radius: closer first, then far, for undeclared bounds.
SEARCH_FACTORS, SEARCH_ROUNDS = (1, 0.3, 0.1, 10, 1e-2, 1, 1e-3, 1e-5, 100), 10
RUNAWAY = 1e15  # No proper posterior's chain covers this range on the unconstrained scale.

# Importance weights -------------------------------------------------------------------------------
LEAST_ESS = 50  # With fewer effective draws, not even a standard deviation is known to a tenth.
# Weights whose largest value this many draws share are bounded, as for a discrete variable. They
# have no tail to fit, and need no Pareto k if they are worth this share of the draws.
TIED_DRAWS, EVEN_SHARE = 5, 0.5
ROUGH_SHARE = 0.1  # With effective draws below this share, the ends of intervals are rough.

# Importance sampling from a mode ------------------------------------------------------------------
PILOT_POINTS = 200  # They give the weights' efficiency, and a polynomial's error, to about a tenth.
POINTS_PER_TERM = 2  # of a polynomial; its noise is then no larger than what it leaves out.
POLYNOMIAL_ERROR = 0.005  # That moves a mean by a third of the Monte Carlo error of 4000 draws.
CHEAP_PROPOSALS = 4  # for each draw, if a polynomial weighs them, so that hardly any is repeated
FEWEST_PROPOSALS = 1000  # With fewer, Pareto k is too noisy to certify the weights.
LEAST_EFFICIENCY = 0.2  # With over five proposals for each draw, NUTS is as cheap.
LIGHTER_TAILS = (1, 3, 10)  # Multiples of the usual degrees of freedom, which a pilot chooses from.
# The way to a mode is tried at this many points. A dip of this depth parts two modes, and a
# shallower one is within reach of the proposal's tails.
VALLEY_STEPS, VALLEY_DEPTH = 4, 0.5

# Tempering ----------------------------------------------------------------------------------------
MOST_STEPS = 100  # By then a fit from scratch would have been cheaper.
FEWEST_SURVIVORS = 20  # With fewer draws that the new density allows, there is nothing to move.
# Waste-free SMC keeps this many states of chains from this many ancestors, which are resampled from
# twice as many effective draws. A chain has at least ten states, so that its mixing can be judged.
PARTICLES, ANCESTORS, STATES_OF_A_CHAIN = 1000, 100, 10
SHARED_STEP_WARMUP = 40  # A few chains adapt the step size for all.
LONG_STEP = 0.5  # standard deviations; three such leapfrog steps mix well enough on the way.
LAST_BURN_IN = 4  # The result drops these first states, which resampled copies would share.
# Metropolis moves go on until the particles' correlation with their resampled copies is below the
# first figure, or at the end the second. If the third is not reached, they have failed.
MEMORY_ON_THE_WAY, MEMORY_AT_THE_END, MOST_MEMORY = 0.4, 0.05, 0.3
MOST_MOVES = 60  # at one temperature
METROPOLIS_ACCEPTANCE = 0.25  # Near the optimum for a random walk (Roberts, Gelman & Gilks 1997).
