/* For hosts that include the host structs under this name. */
#include "types/core_host.h"
