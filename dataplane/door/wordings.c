#include "door/wordings.h"

#include "net/checksum.h"

static bool is_same(const struct wording *a, const struct wording *b)
{
	return a->length == b->length && a->head_length == b->head_length &&
	       memcmp(a->bytes, b->bytes, a->length) == 0;
}

uint16_t wordings_keep(struct wordings *wordings, const struct wording *wording, bool *is_new)
{
	uint64_t sum = checksum_sum(wording->bytes, wording->length);
	uint16_t number = wordings->next_number;

	*is_new = false;
	for (unsigned age = 1; age <= WORDINGS_KEPT; age++) {
		unsigned slot = (number - age) % WORDINGS_KEPT;

		if (wordings->sums[slot] == sum && is_same(&wordings->each[slot], wording))
			return wordings->each[slot].number;
	}

	*is_new = true;
	wordings->sums[number % WORDINGS_KEPT] = sum;
	wordings->each[number % WORDINGS_KEPT] = *wording;
	wordings->each[number % WORDINGS_KEPT].number = number;
	wordings->next_number = (number + 1) % (1 << WORDING_NUMBER_BITS);
	return number;
}

const struct wording *wordings_find(const struct wordings *wordings, uint16_t number)
{
	const struct wording *wording = &wordings->each[number % WORDINGS_KEPT];

	return wording->number == number && wording->length > 0 ? wording : NULL;
}
