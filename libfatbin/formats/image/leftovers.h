/* The parts of an image that an earlier run made, and that nothing leads to once our layer has been
 * replaced. No part of anyone else's is ever removed. */
#ifndef FORMATS_IMAGE_LEFTOVERS_H
#define FORMATS_IMAGE_LEFTOVERS_H

#include "formats/image/parts.h"

/* Adds the names of our layers, and of the documents that lead to them. Either text may be empty.
 */
bool leftovers_list_own(const struct parts *parts, struct bytes oci, struct bytes docker,
                        string_list *own, struct error *error);
/* Removes those of them to which these new indexes do not lead. */
bool leftovers_remove(const struct parts *parts, struct bytes oci, struct bytes docker,
                      const string_list *own, struct error *error);

#endif
