"""The peer for the renderer: the same mesh, texture, lighting and anti-aliasing on ModernGL."""

import moderngl
import numpy as np

VERTEX = """
#version 330
uniform mat4 projection;
in vec3 position, normal;
in vec2 uv;
centroid out vec3 p, n;
centroid out vec2 t;
void main() { gl_Position = projection * vec4(position, 1); p = position; n = normal; t = uv; }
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
    vec3 normal = normalize(n), towards = normalize(lamp - p);
    float facing = max(dot(normal, towards), 0);
    float glint = facing > 0 ? pow(max(dot(reflect(-towards, normal), normalize(-p)), 0), phong.w) : 0;
    colour = vec4(texture(image, vec2(t.x, 1 - t.y)).rgb * (phong.x + phong.y * facing) + phong.z * glint, 1);
}
"""


class OpenGlRenderer:
    """Draws with 4x multisampling, on white. The mesh is indexed, and only positions and normals are uploaded."""

    def __init__(self, surface, views, size):
        self.gl = gl = moderngl.create_standalone_context(backend="egl")
        self.name, self.size = gl.info["GL_RENDERER"], size
        gl.enable(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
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

    def __call__(self, views, images):
        for b, image in enumerate(images):
            projection = np.zeros((4, 4))
            projection[:2, :3] = 2 * views.cameras[b] / np.array(self.size)[:, None] - [0, 0, 1]
            projection[2:] = [[0, 0, 1.01, -0.2], [0, 0, 1, 0]]
            self.program["projection"].write(projection.T.astype("f4").tobytes())
            self.program["lamp"], self.program["phong"] = tuple(views.lights[b, :3]), tuple(views.lights[b, 3:])
            for buffer, values in zip(self.buffers, (views.vertices[b], views.normals[b]), strict=True):
                buffer.write(values.take(self.source, axis=0))
            self.fine.use()
            self.fine.clear(1, 1, 1, 1)
            self.mesh.render()
            self.gl.copy_framebuffer(self.resolved, self.fine)
            self.resolved.read_into(image)
