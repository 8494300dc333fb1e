#include "common/policy.h"

const char *const source_names[SOURCE_KIND_COUNT] = {
	[SOURCE_QUERY] = "query:", [SOURCE_COOKIE] = "cookie:", [SOURCE_HEADER] = "header:",
	[SOURCE_FORM] = "form:",   [SOURCE_JSON] = "json:",     [SOURCE_IP] = "ip",
	[SOURCE_USER] = "user",    [SOURCE_ITEM] = "item",      [SOURCE_ROUTE] = "route",
};
