// Writing the values of a made-up request, each as `,"key":value`.
//
// The order in which C evaluates arguments is open, so no call may have two that roll the dice.
#ifndef TESTS_SIMULATION_VALUES_H
#define TESTS_SIMULATION_VALUES_H

#include "tests/simulation/dice.h"
#include "tests/simulation/model/model.h"

#define ANY(...)                                                                                   \
    ((const char *const[]){__VA_ARGS__})[below(LENGTH(((const char *[]){__VA_ARGS__})))]

#define SOMETIMES(odds, ...) (one_in(odds) ? (void)(__VA_ARGS__) : (void)0)

/// The request that is being written.
extern struct writing {
    buffer *out;
    connection *sender;
    const node *picked; ///< By the last put_node().
    size_t label_count;
    bool is_in_batch;
} writing;

void put(const char *key, const char *json);
void put_text(const char *key, const char *text);
void put_count(const char *key, uint64_t count);
double any_number(size_t most);
void put_numbers(const char *key, size_t count, size_t most);

/// Begins an object. Its members each come with a comma, of which end_object() drops the first.
size_t begin_object(const char *key);

void end_object(size_t start);
const char *any_name(void);
const char *any_scene(void);
uint64_t any_client(void);
const token *any_token(void);
tree *own_tree(void);

/// Prefers one that has the field `wanted`, unless that is NAME.
const node *any_node(field wanted);

void put_node_with(const char *key, field wanted);
void put_node(const char *key);
void put_transform(void);
void put_fields(size_t name_odds);
void put_label(void);
void put_new_node(size_t levels);

#endif
