"""The peer for the renderer: the same mesh, texture, lighting and anti-aliasing on ModernGL."""

import moderngl
import numpy as np

_STILL = np.eye(3)
VERTEX = """
#version 330
uniform mat4 projection;
uniform mat3 turn;
uniform vec3 shift;
in vec3 position, normal;
in vec2 uv;
centroid out vec3 p, n;
centroid out vec2 t;
void main() { p = turn * position + shift; n = turn * normal; t = uv; gl_Position = projection * vec4(p, 1); }
"""
FRAGMENT = """
#version 330
uniform sampler2D image;
uniform vec3 lamp;
uniform vec4 phong;
centroid in vec3 p, n;
centroid in vec2 t;
out vec4 colour;
void main() {
    vec3 normal = normalize(gl_FrontFacing ? n : -n), towards = normalize(lamp - p);
    float facing = max(dot(normal, towards), 0);
    float glint = facing > 0 ? pow(max(dot(reflect(-towards, normal), normalize(-p)), 0), phong.w) : 0;
    colour = vec4(texture(image, vec2(t.x, 1 - t.y)).rgb * (phong.x + phong.y * facing) + phong.z * glint, 1);
}
"""


class OpenGlRenderer:
    """Draws an indexed mesh with 4x multisampling. A body's vertices are uploaded each time, an object's only once."""

    def __init__(self, surface, views, size):
        self.gl = gl = moderngl.create_standalone_context(backend="egl")
        self.name, self.size = gl.info["GL_RENDERER"], size
        gl.enable(moderngl.DEPTH_TEST | (0 if surface.two_sided else moderngl.CULL_FACE))
        gl.front_face = "cw"  # the image is drawn upside down, so that it is read back upright
        corners = np.column_stack([surface.faces.ravel(), surface.uvs.reshape(-1, 2)])
        unique, indices = np.unique(corners, axis=0, return_inverse=True)
        self.source = unique[:, 0].astype(int)
        self.program = gl.program(vertex_shader=VERTEX, fragment_shader=FRAGMENT)
        self.buffers = [gl.buffer(reserve=12 * len(unique), dynamic=True) for _ in range(2)]
        content = [(self.buffers[0], "3f", "position"), (self.buffers[1], "3f", "normal")]
        content.append((gl.buffer(unique[:, 1:].astype("f4").tobytes()), "2f", "uv"))
        self.mesh = gl.vertex_array(self.program, content, gl.buffer(indices.astype("i4").tobytes()))
        texels = views.textures[0].images[0].astype(float)
        texels[..., :3] += texels[..., 3:] * views.tints[0]
        texture = gl.texture(texels.shape[1::-1], 4, texels.round().clip(0, 255).astype("u1").tobytes())
        texture.build_mipmaps()
        texture.filter = moderngl.LINEAR_MIPMAP_NEAREST, moderngl.LINEAR
        texture.use()
        self.fine = gl.framebuffer(gl.renderbuffer(size, samples=4), gl.depth_renderbuffer(size, samples=4))
        self.resolved = gl.framebuffer(gl.renderbuffer(size))

    def upload(self, vertices, normals):
        for buffer, values in zip(self.buffers, (vertices, normals), strict=True):
            buffer.write(values.take(self.source, axis=0))

    def draw(self, camera, light, image, background=(1, 1, 1), turn=_STILL, shift=(0, 0, 0)):
        projection = np.zeros((4, 4))
        projection[:2, :3] = 2 * camera / np.array(self.size)[:, None] - [0, 0, 1]
        projection[2:] = [[0, 0, 1.001, -0.2], [0, 0, 1, 0]]
        self.program["projection"].write(projection.T.astype("f4").tobytes())
        self.program["turn"].write(turn.T.astype("f4").tobytes())
        self.program["shift"], self.program["lamp"], self.program["phong"] = (
            tuple(shift),
            tuple(light[:3]),
            tuple(light[3:]),
        )
        self.fine.use()
        self.fine.clear(*background, 1)
        self.mesh.render()
        self.gl.copy_framebuffer(self.resolved, self.fine)
        self.resolved.read_into(image)

    def __call__(self, views, images):
        for b, image in enumerate(images):
            self.upload(views.vertices[b], views.normals[b])
            self.draw(views.cameras[b], views.lights[b], image)
