/* Which table runs out first decides what a flood does, so floods meet the default proportions. */
#pragma once

#include "common/settings.h"

static inline struct table_sizes default_tables_divided_by(uint32_t divisor)
{
	struct table_sizes tables;

#define X(name, preset, least, most) tables.name = MAX((preset) / divisor, least);
	TABLE_SIZES(X)
#undef X
	return tables;
}
