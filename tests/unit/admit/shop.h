/*
 * What a shop signs, made with OpenSSL's own HMAC and none of the judge's code. Each result lasts
 * for the next seven calls.
 */
#pragma once

/* `stamp` is "EXPIRY.NONCE", and `subject` is "STEP\nUSER\nITEM". */
const char *shop_token(const char *secret, const char *stamp, const char *subject);
const char *shop_signed_user(const char *secret, const char *user, const char *expiry);
const char *shop_jwt(const char *secret, const char *header, const char *claims);
