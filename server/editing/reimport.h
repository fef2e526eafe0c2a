// Brings a loaded subtree from one edition of its file to the next, and keeps the work done on it.
#ifndef SERVER_EDITING_REIMPORT_H
#define SERVER_EDITING_REIMPORT_H

#include "server/assets/editions.h"
#include "server/editing/editor.h"

typedef enum report_list {
    REPORT_ADDED,
    REPORT_REMOVED,
    REPORT_CHANGED,
    REPORT_CONFLICTS,
    REPORT_LISTS,
} report_list;

/// What a conflict may give as its `reason`. Ends with NULL.
extern const char *const conflict_reasons[];

typedef struct reimport {
    scened_scene *scene;
    editor *author;
    scened_id top;               ///< It holds `last`.
    edition *last, *next;        ///< Matched.
    size_t max_report;           ///< The bytes of all the lists.
    buffer report[REPORT_LISTS]; ///< The items of each, as JSON. The caller frees them.
} reimport;

/// For use inside an edit, which a failure leaves half made. Its cause is in the scene's error.
scened_status reimport_merge(reimport *self);

#endif
