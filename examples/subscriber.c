/* Prints each final.
 *
 *   sudo apt install libzmq3-dev libcjson-dev
 *   cc subscriber.c -o subscriber -lzmq -lcjson
 *   ./subscriber ipc:///run/edged/events
 */
#include <cjson/cJSON.h>
#include <stdio.h>
#include <string.h>
#include <zmq.h>

static void print_final(zmq_msg_t *body) {
    cJSON *final = cJSON_ParseWithLength(zmq_msg_data(body), zmq_msg_size(body));
    const char *source = cJSON_GetStringValue(cJSON_GetObjectItem(final, "source"));
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(final, "text"));
    if (source && text) {
        printf("%s: %s\n", source, text);
        fflush(stdout);
    }
    cJSON_Delete(final);
}

int main(int argc, char **argv) {
    void *events = zmq_socket(zmq_ctx_new(), ZMQ_SUB);
    if (argc != 2 || zmq_connect(events, argv[1]) != 0) {
        fprintf(stderr, "Usage: %s ipc:///run/edged/events\n", argv[0]);
        return 2;
    }
    zmq_setsockopt(events, ZMQ_SUBSCRIBE, "final/", strlen("final/"));

    zmq_msg_t frame;
    zmq_msg_init(&frame);
    while (zmq_msg_recv(&frame, events, 0) >= 0) {
        /* An event is two frames: the topic, then the JSON. */
        if (!zmq_msg_more(&frame))
            print_final(&frame);
    }
    fprintf(stderr, "%s\n", zmq_strerror(zmq_errno()));
    return 1;
}
