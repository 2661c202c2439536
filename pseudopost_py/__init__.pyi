from .draws.posterior import Posterior as Posterior
from .errors import ComputationError as ComputationError
from .errors import InputError as InputError
from .errors import PseudopostError as PseudopostError
from .errors import PseudopostWarning as PseudopostWarning
from .errors import StanError as StanError
from .stan.bundled import bundled_data as bundled_data
from .stan.bundled import bundled_model as bundled_model
from .stan.bundled import bundled_path as bundled_path
from .stan.cache import compile_model as compile_model
from .stan.install import install_cmdstan as install_cmdstan

__version__: str
