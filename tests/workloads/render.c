// Renders frames with OpenGL through Mesa's software renderer, and pipes them to ffmpeg.
// Usage: render SECONDS. Prints the share of its wall time that each function had.
#include "workload.h"
#include <GL/osmesa.h>

enum { WIDTH = 640, HEIGHT = 480 };
static unsigned char pixels[WIDTH * HEIGHT * 4];
static FILE *encoder;

FRAME static void simulates(void) { burn(0.004); }

FRAME static void renders(void) {
  glClear(GL_COLOR_BUFFER_BIT);
  glBegin(GL_TRIANGLES);
  for (int i = 0; i < 90; i++) {
    glColor4d(drand48(), drand48(), drand48(), 0.5);
    glVertex2d(drand48() * 2 - 1, drand48() * 2 - 1);
  }
  glEnd();
  glFinish();
  KEEP_FRAME();
}

FRAME static void encodes(void) {
  if (fwrite(pixels, sizeof pixels, 1, encoder) != 1 || fflush(encoder)) abort();
}

int main(int argc, char **argv) {
  OSMesaContext context = OSMesaCreateContext(OSMESA_RGBA, NULL);
  if (argc != 2 || !OSMesaMakeCurrent(context, pixels, GL_UNSIGNED_BYTE, WIDTH, HEIGHT)) return 2;
  encoder = popen("exec ffmpeg -v error -readrate 1 -f rawvideo -pix_fmt rgba -s 640x480 -r 25 -i - -c:v mpeg4 -f null -", "w");
  renders(), encodes();
  ready();
  TIME_STEPS(atof(argv[1]), simulates, renders, encodes);
  return pclose(encoder);
}
