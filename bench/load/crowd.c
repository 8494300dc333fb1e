#include "crowd.h"

#include <err.h>
#include <inttypes.h>
#include <string.h>

#include "common/memory.h"

#define FULL_CIDRS 100000
#define FULL_ITEMS 10000

#define FIRST_PORT 1024
#define PORTS (65536 - FIRST_PORT)

/* The address space is shared out by /24. */
#define BLOCK_BITS 8
#define BLOCKS (1 << (32 - BLOCK_BITS))

/* As in lists of abusive networks: mostly /24, with routed prefixes above and subnets below. */
static const struct {
	uint8_t length;
	uint16_t per_thousand;
} cidr_lengths[] = {{14, 1},  {15, 2},  {16, 12}, {17, 7},  {18, 13},  {19, 25},
		    {20, 40}, {21, 45}, {22, 95}, {23, 85}, {24, 525}, {25, 25},
		    {26, 25}, {27, 25}, {28, 25}, {29, 25}, {30, 15},  {31, 10}};

static void *allocate(size_t count, size_t element_bytes)
{
	void *table = table_allocate(count, element_bytes);

	if (!table)
		errx(1, "no memory for the crowd");
	return table;
}

/* Leaves out every /8 that holds a special range, among them the lab's own. */
static void take_special_blocks(bool *taken)
{
	static const uint8_t special[] = {0, 10, 100, 127, 168, 169, 172, 192, 198, 203};
	const size_t blocks_each = BLOCKS >> 8;

	for (size_t i = 0; i < ARRAY_LENGTH(special); i++)
		memset(taken + special[i] * blocks_each, true, blocks_each);
	memset(taken + 224 * blocks_each, true, (256 - 224) * blocks_each);
}

/* The widest come first, while there is still room for them. */
static uint8_t length_of(const struct crowd *crowd, const struct cidr *cidr)
{
	uint32_t lot = (cidr - crowd->cidrs) * 1000 / crowd->cidr_count;
	size_t i = 0;

	for (; lot >= cidr_lengths[i].per_thousand; i++)
		lot -= cidr_lengths[i].per_thousand;
	return cidr_lengths[i].length;
}

/* Finds room for a CIDR, and returns an address inside it. */
static uint32_t place_cidr(struct crowd *crowd, struct cidr *cidr, bool *taken)
{
	uint8_t length = length_of(crowd, cidr);
	uint32_t host_mask = UINT32_MAX >> length;
	size_t blocks = (host_mask >> BLOCK_BITS) + 1;
	uint32_t inside;

	do {
		inside = crowd_roll(crowd) >> 32;
		*cidr = (struct cidr){inside & ~host_mask, length};
	} while (memchr(taken + (cidr->first >> BLOCK_BITS), true, blocks));
	memset(taken + (cidr->first >> BLOCK_BITS), true, blocks);
	return inside;
}

/* Each step can be undone, so no two numbers give the same address. */
static uint32_t scatter(uint32_t number)
{
	for (int round = 0; round < 3; round++) {
		number *= 0x9e3779b1;
		number ^= number >> 15;
	}
	return number;
}

static void draw_addresses(uint32_t *addresses, uint32_t count, uint32_t *drawn, const bool *taken)
{
	for (uint32_t i = 0; i < count;) {
		uint32_t address = scatter((*drawn)++);

		addresses[i] = htonl(address);
		i += !taken[address >> BLOCK_BITS];
	}
}

static struct tour empty_tour(uint32_t count)
{
	return (struct tour){.addresses = allocate(count, sizeof(uint32_t)), .count = count};
}

void crowd_gather(struct crowd *crowd, uint32_t count)
{
	bool *taken = allocate(BLOCKS, sizeof(*taken));
	uint32_t drawn = 0;

	*crowd = (struct crowd){.cidr_count = (uint64_t)count * FULL_CIDRS >> CROWD_MOST_BITS,
				.item_count = (uint64_t)count * FULL_ITEMS >> CROWD_MOST_BITS};
	crowd->clients = empty_tour(count);
	crowd->blacklisted = empty_tour(count + crowd->cidr_count);
	crowd->cidrs = allocate(crowd->cidr_count, sizeof(*crowd->cidrs));

	take_special_blocks(taken);
	for (uint32_t i = 0; i < crowd->cidr_count; i++)
		crowd->blacklisted.addresses[count + i] =
			htonl(place_cidr(crowd, &crowd->cidrs[i], taken));
	draw_addresses(crowd->blacklisted.addresses, count, &drawn, taken);
	draw_addresses(crowd->clients.addresses, count, &drawn, taken);
	table_free(taken);
}

void crowd_print_blacklist(const struct crowd *crowd, FILE *out)
{
	for (uint32_t i = 0; i < crowd->clients.count; i++)
		fprintf(out, "%s\n", inet_ntoa((struct in_addr){crowd->blacklisted.addresses[i]}));
	for (uint32_t i = 0; i < crowd->cidr_count; i++)
		fprintf(out, "%s/%u\n", inet_ntoa((struct in_addr){htonl(crowd->cidrs[i].first)}),
			crowd->cidrs[i].length);
}

void crowd_print_sold_out(const struct crowd *crowd, FILE *out)
{
	for (uint32_t i = 0; i < crowd->item_count; i++)
		fprintf(out, "%" PRIu32 "\n", CROWD_FIRST_ITEM + 2 * i);
}

static uint32_t common_factor(uint32_t a, uint32_t b)
{
	return b == 0 ? a : common_factor(b, a % b);
}

void tour_begin_pass(struct tour *tour)
{
	if (tour->passes == PORTS)
		errx(1, "every address has used every port: use more addresses");
	tour->port = htons(FIRST_PORT + tour->passes++);
	tour->stride = scatter(tour->passes) % tour->count;
	while (common_factor(tour->stride, tour->count) != 1)
		tour->stride = (tour->stride + 1) % tour->count;
	tour->ahead = (tour->position + (uint64_t)tour->stride * TOUR_LOOK_AHEAD) % tour->count;
	tour->left = tour->count;
}
