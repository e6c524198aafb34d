#include "evidence/schema.h"
