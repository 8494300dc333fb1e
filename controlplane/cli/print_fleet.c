#include "controlplane/cli/cli.h"

void print_fleet(const json_t *fleet)
{
	if (!flag_at(fleet, "has_rules"))
		return;
	printf("fleet          boxes %lld, ", number_at(fleet, "boxes"));
	if (flag_at(fleet, "leasing"))
		printf("leasing, pots %lld\n", number_at(fleet, "pots"));
	else
		puts("on an even share");
}
